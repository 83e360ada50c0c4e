"""What has been loaded, kept in the target database so that it commits with the rows."""

import json
from collections import defaultdict
from collections.abc import Callable, Collection, Mapping, Sequence
from datetime import UTC, datetime
from hashlib import sha256
from json.encoder import encode_basestring_ascii
from typing import Any, NamedTuple
from uuid import uuid4

import sqlalchemy as sql

from common.errors import RetryableError
from common.text import fingerprint
from outbound.databases.binding import ByColumn, ByRow, among
from outbound.databases.systems import MYSQL, table_options
from tables.loading.modes import EMAIL_DIGITS, Part

LOCK_SECONDS = 3600


def _id(*values: object) -> str:
    return fingerprint(*values)[:32]


def _members(name: str, texts: Sequence[str | None]) -> list[str]:
    """Of JSON objects."""
    start = f"{json.dumps(name)}: "
    return [start + ("null" if text is None else encode_basestring_ascii(text)) for text in texts]


def _leave_room(claims: sql.Table, link: sql.Connection, **_: Any) -> None:
    """Every load rewrites its claims. With room for that in their page, the index is left alone."""
    if link.dialect.name == "postgresql":
        name = link.dialect.identifier_preparer.format_table(claims)
        link.exec_driver_sql(f"ALTER TABLE {name} SET (fillfactor = 50)")


class Claimed(NamedTuple):
    """Keys or scopes that were claimed before."""

    lost: set[str]  # By a later arrival.
    met: set[str]  # By this load.
    shared: set[str]  # By another file of its email.


class Ledger:
    """For loading one part into one table, inside one transaction."""

    def __init__(self, link: sql.Connection, table: str, schema: str | None, part: Part) -> None:
        self._link, self._table, self._part = link, table, part
        self._load = _id(table, part.identity)
        self._turn = self._load  # What its claims are marked with.
        self._arrival = part.rank
        self.shares_its_own = False
        self._contested: set[str] = set()
        self._tables = sql.MetaData(schema=schema)
        self._loads = self._own_table(
            "spark_loads",
            sql.Column("name", sql.Unicode(255)),
            sql.Column("row_count", sql.BigInteger),
            sql.Column("loaded_at", sql.DateTime(timezone=True)),
        )
        # For each key or scope: the latest arrival that had it, and the last load that met it.
        self._claims = self._own_table("spark_arrivals", sql.Column("met_by", sql.String(32)))
        sql.event.listen(self._claims, "after_create", _leave_room)

    def _own_table(self, name: str, *columns: sql.Column) -> sql.Table:
        return sql.Table(
            name,
            self._tables,
            sql.Column("id", sql.String(32), primary_key=True),
            sql.Column("table_name", sql.Unicode(255)),
            sql.Column("arrival", sql.String(60)),
            *columns,
            **table_options(self._link.dialect.name),
        )

    def open(self) -> None:
        """Wait for other loads into this table, and make the ledger if there is none."""
        self._wait_for(f"spark table {self._table}")
        if not self.exists():
            self._wait_for("spark ledger")
            self._tables.create_all(self._link)

    def _wait_for(self, name: str) -> None:
        if self._link.dialect.name == "postgresql":
            self._link.execute(sql.select(sql.func.pg_advisory_xact_lock(sql.func.hashtext(name))))
        elif self._link.dialect.name in MYSQL:  # It is held until the connection is closed.
            lock = _id(self._tables.schema or self._link.engine.url.database, name)
            if not self._link.scalar(sql.select(sql.func.get_lock(lock, LOCK_SECONDS))):
                raise RetryableError("Another load into this table is still going. Try again.")

    def hold_turn(self) -> None:
        """Where `open` has no lock to take, a row's lock does the same."""
        claims, turn = self._claims, _id(self._table)
        held = claims.update().where(claims.c.id == turn).values(met_by=self._load)
        if not self._link.execute(held).rowcount:
            self._link.execute(claims.insert().values(id=turn, table_name=self._table))

    def exists(self) -> bool:
        return sql.inspect(self._link).has_table(self._claims.name, self._tables.schema)

    def forget(self) -> None:
        """The table is new, so what was loaded into an earlier one of its name is gone."""
        for own in (self._loads, self._claims):
            self._link.execute(own.delete().where(own.c.table_name == self._table))

    def has_part(self) -> bool:
        return self._entry_of_part() is not None

    def _entry_of_part(self) -> Any:
        if self._part.survivor:  # Its identity went with its file, and its arrival is its alone.
            own = self._loads.c
            its = own.table_name == self._table, own.arrival == self._part.rank
            found = self._link.execute(self._loads.select().where(*its, own.row_count.is_not(None)))
            return found.first()
        # After a restore, an email's number may be that of another, so the arrival must fit too.
        former = {_id(self._table, each): at for each, at in self._part.former_identities.items()}
        starts = former | {self._load: ""}
        found = self._link.execute(self._loads.select().where(self._loads.c.id.in_(starts)))
        return next((e for e in found.all() if e.arrival.startswith(starts[e.id])), None)

    def take_place(self) -> None:
        """Of the part's earlier load, if there is one, which is being replaced."""
        self._turn = uuid4().hex
        if entry := self._entry_of_part():
            self._arrival = entry.arrival
            self._link.execute(self._loads.delete().where(self._loads.c.id == entry.id))
        else:
            self.join_email()

    def stand_with_part(self) -> bool:
        """To claim more for a part that was loaded before. False if it was not."""
        self._turn = uuid4().hex
        if entry := self._entry_of_part():
            self._arrival = entry.arrival
        return entry is not None

    def has_siblings(self) -> bool:
        """Whether another file of its email is in the table."""
        own, email = self._loads.c, self._arrival[:EMAIL_DIGITS]
        others = sql.select(own.id).where(own.table_name == self._table, own.id != self._load)
        found = self._link.execute(others.where(own.arrival.startswith(email))).first()
        return bool(self._part.email and found)

    def release(self, ids: set[str]) -> set[str]:
        """Of these keys or scopes, gives up those that the part had and has not claimed again."""
        known = self._known(sorted(ids)).items()
        own = [ids for (at, met_by), ids in known if at == self._arrival and met_by != self._turn]
        for some in among(self._link, self._claims.c.id, [id for ids in own for id in ids]):
            self._link.execute(self._claims.delete().where(some))
        return set().union(*own)

    def recall(self, *about: object) -> Any:
        """The entry that `note` made, if any."""
        entry = self._claims.select().where(self._claims.c.id == _id(self._table, "note", *about))
        return self._link.execute(entry).first()

    def note(self, *about: object, value: str = "") -> None:
        id = _id(self._table, "note", *about)
        self._link.execute(self._claims.delete().where(self._claims.c.id == id))
        self._link.execute(self._claims.insert(), self._entry(id) | {"met_by": value or self._load})

    def name_of(self, load: str) -> str:
        named = sql.select(self._loads.c.name).where(self._loads.c.id == load)
        return self._link.scalar(named) or "another file"

    def join_email(self) -> None:
        """Another of its files may have come with a copy of the email, at another time."""
        if self._part.email and (first := self.recall("email", self._part.fingerprint)):
            self._arrival = first.arrival[:EMAIL_DIGITS] + self._arrival[EMAIL_DIGITS:]

    def _is_of_its_email(self, arrival: str) -> bool:
        return arrival[:EMAIL_DIGITS] == self._arrival[:EMAIL_DIGITS] and self._part.came_by_email

    def _is_later(self, arrival: str) -> bool:
        return arrival > self._arrival and not self._is_of_its_email(arrival)

    def zone(self) -> str:
        """Of the table's times that name none. Empty until its first load. Release 0.1 took UTC."""
        if noted := self.recall("zone"):
            return noted.met_by
        return "UTC" if self._last_arrival() else ""

    def _last_arrival(self) -> str:
        own = self._loads.c
        last = sql.select(sql.func.max(own.arrival)).where(own.table_name == self._table)
        return self._link.scalar(last) or ""

    def has_later(self) -> bool:
        return self._is_later(self._last_arrival())

    def later_in_another_way(self, way: str) -> str | None:
        """The name of a later arrival whose claims say nothing of this one's keys or scopes."""
        own = self._loads.c
        later = self._loads.select().where(
            own.table_name == self._table, own.arrival > self._arrival
        )
        names = {
            _id(self._table, "note", "way", each.id): each.name
            for each in self._link.execute(later)
            if self._is_later(each.arrival)
        }
        ways = self._known(sorted(names)).items()
        return next((names[ids[0]] for (_, its), ids in ways if its != way), None)

    def note_writer(self, step: int) -> None:
        self.note("writer", self._load, value=str(step))

    def latest(self, most: int, is_wanted: Callable[[str], bool]) -> list[tuple[str, int]]:
        """Of the last loads, those with such a name: its arrival, and the step that wrote it."""
        own = self._loads.c
        last = self._loads.select().where(own.table_name == self._table).limit(most)
        found = self._link.execute(last.order_by(own.loaded_at.desc(), own.arrival.desc()))
        loads = {_id(self._table, "note", "writer", e.id): e for e in found if is_wanted(e.name)}
        steps = {id: by for (_, by), ids in self._known(sorted(loads)).items() for id in ids}
        return [(load.arrival, int(steps[id])) for id, load in loads.items() if id in steps]

    def is_contested(self) -> bool:
        """Whether an earlier arrival is known to have had any of its keys or scopes."""
        return self.recall("contested", self._arrival) is not None

    def _note_winners(self, rivals: set[str]) -> None:
        winners = {max(self._arrival, each) for each in rivals if each != self._arrival}
        for arrival in winners - self._contested:
            self.note("contested", arrival)
        self._contested |= winners

    def lost(self, ids: set[str]) -> set[str]:
        """Of these keys or scopes, those that a later arrival has."""
        return self._claimed(self._known(sorted(ids))).lost

    def _known(self, ids: list[str]) -> dict[tuple[str, str], list[str]]:
        """By their arrival and the last load that met them."""
        own = self._claims.c
        known: dict[tuple[str, str], list[str]] = defaultdict(list)
        query = sql.select(own.arrival, own.met_by, own.id)
        if self._link.dialect.name == "postgresql":  # Fetching a row for each takes longer.
            joined = sql.func.string_agg(own.id, " ")
            query = sql.select(own.arrival, own.met_by, joined).group_by(own.arrival, own.met_by)
        for some in among(self._link, own.id, ids):
            for arrival, met_by, found in self._link.execute(query.where(some)):
                known[arrival, met_by] += found.split()
        return known

    def _claimed(self, known: dict[tuple[str, str], list[str]]) -> Claimed:
        claimed = Claimed(set(), set(), set())
        for (arrival, met_by), ids in known.items():
            if self._is_later(arrival):
                claimed.lost.update(ids)
            is_own = arrival == self._arrival and self._turn != self._load
            if met_by == self._turn:
                claimed.met.update(ids)
            elif self._is_of_its_email(arrival) and (self.shares_its_own or not is_own):
                claimed.shared.update(ids)
        return claimed

    def record(self, rows: int, way: str) -> None:
        entry = {"name": self._part.name[:255], "row_count": rows, "loaded_at": datetime.now(UTC)}
        self._link.execute(self._loads.insert(), self._entry(self._load) | entry)
        self.note("way", self._load, value=way)
        if self._part.email:
            self.note("email", self._part.fingerprint)

    def claim_ids(self, matching: Mapping[str, Sequence[str | None]], rows: int) -> list[str]:
        """For each row `_id(table, {column: text})`, in a fraction of the time that that takes."""
        if not matching:
            return [_id(self._table, {})] * rows
        start = f"[{json.dumps(self._table)}, {{"
        members = [_members(name, matching[name]) for name in sorted(matching)]
        texts = map(", ".join, zip(*members, strict=True))
        return [sha256(f"{start}{text}}}]".encode()).hexdigest()[:32] for text in texts]

    def claim(self, ids: set[str]) -> Claimed:
        ordered = sorted(ids)  # The index takes them faster.
        known = self._known(ordered)
        claimed, old = self._claimed(known), set().union(*known.values())
        self._note_winners({arrival for arrival, _ in known})
        unmet = [id for id in ordered if id in old and id not in claimed.met]
        won = [id for id in unmet if id not in claimed.lost]
        self._update(won, arrival=self._arrival, met_by=self._turn)
        self._update([id for id in unmet if id in claimed.lost], met_by=self._turn)
        self._insert([id for id in ordered if id not in old])
        return claimed

    def _insert(self, ids: list[str]) -> None:
        claims, dialect = self._claims, self._link.dialect.name
        binding = ByColumn(["text"]) if dialect == "postgresql" else ByRow([claims.c.id], dialect)
        shared = {"table_name": self._table, "arrival": self._arrival, "met_by": self._turn}
        slots = [*binding.slots, *map(sql.literal, shared.values())]
        insert = binding.insert(claims, dict(zip(["id", *shared], slots, strict=True)))
        for some in binding.parameters([ids]):
            self._link.execute(insert, some)

    def _entry(self, id: str) -> dict[str, object]:
        return {"id": id, "table_name": self._table, "arrival": self._arrival}

    def _update(self, ids: Collection[str], **values: str) -> None:
        for some in among(self._link, self._claims.c.id, ids):
            self._link.execute(self._claims.update().where(some).values(values))
