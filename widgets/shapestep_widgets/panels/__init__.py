"""The view models. Each module describes one panel as JSON and holds the commands that the panel sends."""
