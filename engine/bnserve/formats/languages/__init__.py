"""One module for each language of network files, with its reader and its writer."""
