"""The one loop from requests to stored points, on one target or on many at once."""
