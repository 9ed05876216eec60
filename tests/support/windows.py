"""Emulates Windows' rules for files and processes on Linux, for otelreplay's modules in this process.

- Nothing that this process or a child of it has open can be renamed, replaced or deleted, and neither can a
  folder that holds it. Open files are read from /proc, so those of Arrow and DuckDB count too.
- `os.rename` does not overwrite, a folder cannot be opened, and symbolic links need a privilege.
- A name cannot hold `<>:"|?*` or end in a dot or a space, and a path has at most 259 characters.
- There is `msvcrt`, but no `fcntl`, `os.killpg`, `SIGKILL` or `SIGVTALRM`.
"""

import errno
import fcntl
import importlib
import os
import re
import signal
import sys
from contextlib import suppress
from pathlib import Path
from types import SimpleNamespace

import otelreplay

_PACKAGE = Path(otelreplay.__file__).parent


class _Without:
    def __init__(self, module, *missing, **replaced):
        vars(self).update(replaced, _module=module, _missing=missing)

    def __getattr__(self, name):
        if name in self._missing:
            raise AttributeError(f"Windows has no {name}")
        return getattr(self._module, name)


def _open_files(pid="self"):
    with suppress(OSError):
        for descriptor in os.listdir(f"/proc/{pid}/fd"):
            with suppress(OSError):
                yield os.readlink(f"/proc/{pid}/fd/{descriptor}")
        for listed in Path(f"/proc/{pid}/task").glob("*/children"):
            for child in listed.read_text().split():
                yield from _open_files(child)


def _refuse_if_open(path, folder=None):
    path = os.path.abspath(os.path.join(os.readlink(f"/proc/self/fd/{folder}") if folder else "", path))
    if any(held == path or held.startswith(f"{path}/") for held in _open_files()):
        raise PermissionError(errno.EACCES, "The file is being used by another process", path)


def _check_name(path):
    if len(os.path.abspath(path)) > 259 or re.search(r'[<>:"|?*]|[. ]$', os.path.basename(path)):
        raise OSError(errno.EINVAL, "The file name is incorrect", os.fspath(path))


def _locking(descriptor, mode, size):
    assert os.lseek(descriptor, 0, os.SEEK_CUR) >= os.fstat(descriptor).st_size, "it would block readers"
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB if mode else fcntl.LOCK_UN)
    except BlockingIOError:
        raise PermissionError(errno.EACCES, "Permission denied") from None


def emulate(patch):
    """`patch` is a `pytest.MonkeyPatch`."""
    real = SimpleNamespace(**vars(os))

    def replace(source, target):
        _check_name(target)
        _refuse_if_open(source)
        _refuse_if_open(target)
        if os.path.isdir(target):
            raise PermissionError(errno.EACCES, "Access is denied", os.fspath(target))
        real.replace(source, target)

    def rename(source, target):
        if os.path.lexists(target):
            raise FileExistsError(errno.EEXIST, "The file exists", os.fspath(target))
        replace(source, target)

    def unlink(path, *, dir_fd=None):
        _refuse_if_open(path, dir_fd)
        real.unlink(path, dir_fd=dir_fd)

    def open_(path, flags, *rest, **options):
        if flags & os.O_CREAT:
            _check_name(path)
        elif os.path.isdir(path) and sys._getframe(1).f_globals["__name__"].startswith("otelreplay"):
            raise PermissionError(errno.EACCES, "Permission denied", os.fspath(path))
        return real.open(path, flags, *rest, **options)

    def symlink(*_, **__):
        raise OSError(errno.EINVAL, "A required privilege is not held by the client")

    stand_ins = {
        "sys": _Without(sys, platform="win32"),
        "os": _Without(os, "killpg", "fork", "setsid", "getuid"),
        "signal": _Without(signal, "SIGKILL", "SIGVTALRM", "SIGALRM", "pthread_kill"),
        "fcntl": None,
    }
    for path in _PACKAGE.rglob("*.py"):
        if re.search(r"sys\.platform|fcntl|killpg|SIGKILL|ALRM", path.read_text()):
            name = ".".join(path.relative_to(_PACKAGE.parent).with_suffix("").parts)
            module = importlib.import_module(name.removesuffix(".__init__"))
            for used in stand_ins.keys() & vars(module).keys():
                patch.setattr(module, used, stand_ins[used])
    patch.setitem(sys.modules, "msvcrt", SimpleNamespace(locking=_locking, LK_UNLCK=0, LK_NBLCK=2))
    functions = {"replace": replace, "rename": rename, "unlink": unlink, "remove": unlink}
    for name, function in (functions | {"open": open_, "symlink": symlink}).items():
        patch.setattr(os, name, function)
