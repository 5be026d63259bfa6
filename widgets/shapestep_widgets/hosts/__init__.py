"""The places where the one front end runs. They differ only in how its JSON messages travel.

- A notebook: `notebook.js`, with `outbox` for kernels that deliver messages only while they handle a request.
- A tab of its own: `document`, over a comm in JupyterLab (`jupyter_tab`) or a pipe in VS Code (`editor_tab`).
- A page with no Python: `recording`, which `player.js` plays back.
"""
