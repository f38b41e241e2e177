"""Running clusters. No module of this package is imported here, so that the supervisor stays light."""

from anykube.settings import require_linux

require_linux()
