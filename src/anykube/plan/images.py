"""The images that every cluster makes for itself, so that none needs a registry."""

PAUSE = "anykube.local/pause:1"
COREDNS = "anykube.local/coredns:1"
TOOLBOX = "anykube.local/toolbox:latest"
