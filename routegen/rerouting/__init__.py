"""Small changes to a routing after the fabric has changed, in steps that cannot deadlock."""
