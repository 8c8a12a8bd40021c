"""The HTTP API and the dashboard.

A request passes `guard` in `app`, is read by `messages`, and is answered by `api`, which hands what must be
stored to `intake`. `watch` and `posteriors` feed the page in `static`, and `server` runs it all.
`guard`, `address` and `exporter` need only the plain install; the rest needs the extra `serve`.
"""
