"""The one search over changes to a compiler's own plan, under any cost."""
