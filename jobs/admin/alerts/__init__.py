"""The console's pages for alerts: their recipients, their delivery, and the open incidents."""
