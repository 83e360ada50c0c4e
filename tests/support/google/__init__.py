"""A stand-in for Google's sign-in and the Gmail API, on loopback, for the real client libraries.

`mailbox` is the mail, `oauth` the sign-in, `api` the routes, `limits` the quota and faults, and
`server` the HTTP around them. A new call is a function in `api.ROUTES`.
"""
