"""A state folder's database. All of the daemon's SQL is in this package."""
