"""What goes upstream. docs/messages.md is the contract; this package does no I/O."""
