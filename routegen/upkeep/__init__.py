"""Keeping a bundle true while the fabric changes: repairs, a watcher that makes them, and their rehearsal."""
