"""What runs beside a worker's pool: the watchdog, the lease keeper and the dispatcher."""
