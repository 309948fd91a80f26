"""In training: decides what kind each column is, and turns it into small integer codes."""
