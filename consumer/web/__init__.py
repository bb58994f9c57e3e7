"""HTTP: the query API, health checks, metrics and the status page. Nothing here changes a state folder."""
