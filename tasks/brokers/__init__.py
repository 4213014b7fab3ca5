"""Redis and the embedded folder, as kombu transports with one interface."""
