"""The `fusecost` command."""
