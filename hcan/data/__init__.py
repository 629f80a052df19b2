"""From files to a checked table of turns, and from that table to arrays."""
