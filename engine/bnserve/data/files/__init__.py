"""One module a file format. Each turns a file into blocks of rows, and leaves their meaning to others."""
