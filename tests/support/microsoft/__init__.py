"""A stand-in for Entra ID and Graph, served by HTTPS on loopback behind the real msal."""
