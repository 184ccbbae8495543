"""Where bytes come from: serial ports and recorded files."""
