"""Finding the state folder of a gateway that may be the system's service."""

import os
from pathlib import Path

from gateway.state.folder import state_folder

SERVICE_STATE = Path("/var/lib/lampyr")


def enter_state_folder(given: str | None) -> Path:
    """Under sudo, become its owner, so as to leave nothing in it that the gateway cannot change."""
    folder = state_folder(given)
    if not given and SERVICE_STATE.is_dir() and (os.geteuid() == 0 or not folder.is_dir()):
        folder = SERVICE_STATE
    if folder.is_dir() and not os.access(folder, os.R_OK | os.X_OK):
        raise PermissionError(13, "permission denied; run this with sudo", str(folder))
    if folder.is_dir() and os.geteuid() == 0 and (owner := folder.stat()).st_uid:
        os.setegid(owner.st_gid)
        os.seteuid(owner.st_uid)
    return folder
