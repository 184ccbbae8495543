"""What runs on a board. Copy lampyr_node.py to it."""
