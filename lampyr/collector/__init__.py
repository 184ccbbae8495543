"""The receiving side: takes gateways' messages, stores each once, shows them, and tells someone."""
