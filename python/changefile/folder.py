"""The folder of Parquet files. A round's files and its mark count from one moment: when the state names them."""

from __future__ import annotations

import fcntl
import json
import os
from collections.abc import Callable
from pathlib import Path

from changefile.gaps import Position, position_of
from changefile.library import Error

STATE, STAGING, GAP, RETYPING = "_state.json", "_staging", "_gap-", "_types-"
FORMAT = 1


def sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


class Folder:
    def __init__(self, top: Path, selection: list[list[str]], has_gap: Callable[[Position], bool]) -> None:
        """Takes the folder until the process ends, and finishes or removes what a kill has left."""
        self.top = top.absolute()  # pyarrow takes "a:b" for a URL
        self.selection, self.mark, self.has_gap = selection, "", has_gap
        self.staged: list[str] = []
        self.has_written = False  # from then on, nothing can be passed over
        top.mkdir(parents=True, exist_ok=True)
        try:
            fcntl.flock(os.open(top, os.O_RDONLY), fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise Error(f'another process is writing to "{top}"', status=3) from None
        if (top / STATE).exists():
            self.load_state()
        elif {path.name for path in top.iterdir()} - {STAGING, "lost+found"}:
            raise Error(f'"{top}" has other files, and no {STATE}', "Give an empty folder.")
        (top / STAGING).mkdir(exist_ok=True)
        self.move_into_place()
        for path in (top / STAGING).iterdir():
            path.unlink()
        self.store_state()
        sync(top.resolve().parent)

    def load_state(self) -> None:
        try:
            state = json.loads((self.top / STATE).read_bytes())
            if state["format"] != FORMAT:
                raise Error(f'"{self.top}" was written by a newer release', "Upgrade this one.")
            self.mark, self.staged, selection = state["mark"], state["files"], state["selection"]
        except (ValueError, KeyError, TypeError):
            raise Error(f'"{self.top / STATE}" is damaged', "Restore it, or begin again in an empty folder.") from None
        if self.mark and selection != self.selection:
            former = " ".join(f"--{name.replace('_', '-')} {value!r}" for name, value in selection) or "all tables"
            raise Error(f'"{self.top}" has another selection: {former}', "Give that one, or another folder.")

    def store_state(self) -> None:
        draft = self.top / STAGING / STATE
        state = {"format": FORMAT, "mark": self.mark, "selection": self.selection, "files": self.staged}
        draft.write_text(json.dumps(state))
        sync(draft)
        sync(draft.parent)
        draft.replace(self.top / STATE)
        sync(self.top)

    def draft_of(self, name: str) -> Path:
        return self.top / STAGING / Path(name).name

    def stage(self, name: str) -> Path:
        """Where to write the file that is to have this name, before its ending."""
        self.staged.append(name)
        return self.draft_of(name)

    def move_into_place(self) -> None:
        for name in self.staged:
            if self.draft_of(name).exists():
                (self.top / name).parent.mkdir(parents=True, exist_ok=True)
                self.draft_of(name).rename(self.top / f"{name}.parquet")
        for parent in {self.top / parent for name in self.staged for parent in Path(name).parents}:
            if parent.exists():
                sync(parent)
        self.staged = []

    def note_gap(self) -> None:
        """The note is on disk before any file that comes after the gap."""
        if self.has_gap(former := position_of(self.mark)):
            (self.top / f"{GAP}{former.epoch:04X}-{former.lsn:016X}").touch()
            sync(self.top)

    def commit(self, mark: str, retyping: str) -> None:
        if mark == self.mark:
            return
        if self.mark and not self.has_written:
            self.note_gap()
        if retyping:
            (self.top / f"{RETYPING}{retyping}").touch()
            sync(self.top)
        self.has_written |= bool(self.staged)
        for name in self.staged:
            sync(self.draft_of(name))
        self.mark = mark
        self.store_state()
        self.move_into_place()
