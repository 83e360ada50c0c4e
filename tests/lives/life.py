"""One installation's life. Each step does a thing to SPARK or its mail, and tells the model."""

from collections import defaultdict
from copy import deepcopy
from dataclasses import replace
from itertools import count
from random import Random

from django.utils import timezone

from ingestion.mailbox import address
from tests.lives import checks
from tests.lives.installation import GATE, Site
from tests.lives.model import APPROVAL, CHECK, EMAIL, FILE, SCHEDULE, Model, Settings, Workflow
from tests.lives.person import Person
from tests.lives.post import FUNDS, ODD, USUAL, WORKSPACE, Post
from tests.support.actors import SYSTEM
from tests.support.plugin.apps import MENDED
from tests.support.saving import connect_imap, save_emails
from upkeep.backup.create import back_up
from vaults import connections
from vaults.models import Connection, Vault
from workflows.definitions import activation, editing

WORDS = ["NAV", "NAV final", "Prices"]
FILTERS = ["", "", "NAV", "NAV final", "Prices"]
DATA_OBJECTS = ["", "Mail", "More mail"]
MAILBOXES = ["ops", "ops", "ops", "desk", WORKSPACE]
TRIGGERS = [SCHEDULE, EMAIL, FILE]
CONTROLS = {"a": (CHECK, APPROVAL), "b": (CHECK,), "c": (APPROVAL,)}
# How often each step is taken. Lives take turns at the themes, so that related steps meet often.
ALWAYS = {"deliver": 9, "work": 6, "retry": 4}
THEMES = [
    {"copy": 3, "migrate": 2, "save_by_hand": 5, "move_mail": 2, "restore_the_server": 3}
    | {"edit_the_filter": 2, "edit_the_source": 4, "rename_a_login": 1, "let_days_pass": 2},
    {"edit_the_steps": 3, "edit_the_letter": 3, "upset_smtp": 2, "swing_the_gate": 2}
    | {"rerun": 4, "dismiss": 1, "undo": 4, "rename_a_workflow": 1},
    {"restore_spark": 5, "crash": 7, "pause": 2, "move_a_connection": 1},
]


class Life:
    def __init__(self, seed, clock, dovecot, smtp, scratch):
        self.random, self.story, self._scratch = Random(seed), [], scratch
        self.site, self.post = Site(clock, Random(seed)), Post(dovecot, smtp, scratch)
        self.model, self.person = Model(), Person(self)
        # By workflow, the emails that it may take. What was sent stays sent, so it has no backup.
        self.may = defaultdict(set)
        self.has_restored, self._backup = False, None
        others = {name: 1 for each in THEMES for name in each if self.random.random() < 0.6}
        self._weights = ALWAYS | others | THEMES[seed % len(THEMES)]
        # Every other life has checks and approvals. By workflow and file, what was ever granted.
        self._is_controlled, self.granted = seed % 2 == 0, defaultdict(set)
        self._weights |= {"decide": 12} if self._is_controlled else {}
        # Out of a limited vault a workflow begins a new table, and may take an odd file first.
        self._kinds = USUAL + ODD * ("move_a_connection" not in self._weights)

    @property
    def loaders(self):
        return [each for each in self.model.workflows if each.settings.mode]

    def any_workflow(self):
        """Mostly the same one, so that one thing after another happens to it."""
        return self.random.choice(self.loaders + self.loaders[:1] * 4)

    def tell(self, text):
        self.story.append(f"{timezone.now():%d %b %H:%M}  {text}")

    def play(self, steps):
        self._begin()
        for name in self.random.choices([*self._weights], [*self._weights.values()], k=steps):
            self.site.wait(minutes=1)
            (getattr(self, name, None) or getattr(self.person, name))()
            checks.nothing_twice_or_unasked(self)
        self._end()

    def _begin(self):
        address.turn_on(SYSTEM)
        self.post.smtp.connect()
        MENDED.add(GATE)
        for box in self.post.servers:
            self._connect(box)
        self._deliver("NAV final", "one file", "ops")  # No workflow is to answer this one.
        self.site.wait(days=3)
        pick = self.random.choice
        home = pick(MAILBOXES)
        triggers = self.random.sample([*TRIGGERS, SCHEDULE, EMAIL], 3)
        for id, trigger in zip("abc", triggers, strict=True):
            mode = pick(["append", "append", "upsert", "upsert", "replace"])
            choice = home, pick(FILTERS), mode, pick(DATA_OBJECTS)
            controls = CONTROLS[id] if self._is_controlled else ()
            per_row = pick([True, False])
            self._add(id, Settings(id, trigger, *choice, per_row=per_row, controls=controls))
        if FILE in triggers:
            self._add("saver", Settings("saver", SCHEDULE, home, steps=()))
        self.site.wait(minutes=1)
        # Each table gets its columns from a good file.
        self._deliver("NAV final Prices", "one file", home)
        self.work()
        self._accept_all()

    def _accept_all(self):
        while self.person.accept_all():
            self.work()

    def _add(self, id, settings):
        now = timezone.now()
        workflow = Workflow(id, settings, now.replace(hour=0, minute=0, second=0), now, now)
        workflow.edit(settings, now)
        self.model.workflows.append(workflow)
        self.site.save(workflow)
        activation.activate(self.site.row(workflow), SYSTEM)
        self.tell(f"activate {settings}")

    def _end(self):
        self.tell("mend everything")
        self.post.smtp.replies.clear()
        self.post.smtp.hang_up_after.clear()
        MENDED.add(GATE)
        for workflow in self.model.workflows:
            if workflow.settings.mistyped:
                self.edit(workflow, mistyped=False)
            if workflow.paused:
                self._toggle(workflow)
        self.work()
        self._accept_all()
        if self.site.items():
            self.person.retry_all()
            self.work()
            self._accept_all()
        checks.all_is_accounted_for(self, mended=True)

    def note_what_may_be_taken(self):
        for workflow in self.model.workflows:
            self.may[workflow.id].update(filter(workflow.could_take, self.post.emails))

    def may_be_split(self, workflow):
        """An edit of File Received can come between the files of one email."""
        return len(workflow.history) > 1 and any(s.trigger == FILE for s in workflow.history)

    def work(self):
        self.tell("work")
        self.note_what_may_be_taken()
        self.site.work()
        self.model.all_work_is_done(self.post.inboxes())
        checks.nothing_twice_or_unasked(self)
        checks.all_is_accounted_for(self)

    def crash(self):
        """Other steps can come before the lease has run out and the work goes on."""
        commits, received = count(), self.post.smtp.received
        at, had = self.random.randrange(120), len(received)
        on_sending, committed = (self.random.random() < odds for odds in (0.3, 0.5))
        moment = (lambda: len(received) > had) if on_sending else (lambda: next(commits) == at)
        where = "the commit that follows a send" if on_sending else f"commit {at}"
        self.tell(f"work, and crash {'after' if committed else 'before'} {where}")
        self.note_what_may_be_taken()
        with self.site.crashing(moment, committed):
            self.site.work()

    def let_days_pass(self):
        self.site.wait(days=(days := self.random.randint(1, 3)))
        self.tell(f"{days} days have passed")

    # The mail

    def deliver(self):
        pick = self.random.choice
        self._deliver(pick(WORDS), pick(self._kinds), self._mailbox())

    def _deliver(self, word, kind, name):
        email = self.post.write(word, kind, self.random.sample(FUNDS, len(FUNDS)))
        self.post.deliver(email, self.post.boxes[name])
        self.tell(f"deliver {email.subject!r} to {name}, with {kind}")

    def copy(self):
        email, name = self.random.choice(self.post.emails), self._mailbox()
        self.tell(f"deliver a copy of {email.subject!r} to {name}")
        self.post.deliver(email, self.post.boxes[name])

    def _mailbox(self):
        read = self.any_workflow().settings.mailbox
        return self.random.choice([*self.post.boxes, *[read] * 12])

    def _server(self):
        box = self.post.boxes[self._mailbox()]
        return box if box.account else self.post.servers[0]

    def _connect(self, box):
        known = Connection.objects.filter(name=box.name).first()
        connect_imap(box.account, box.name, vault=known and known.vault)

    def migrate(self):
        box = self._server()
        self.tell(f"migrate {box.name}, with new arrival times")
        for message in self.post.empty_into_a_new_account(box):
            self.site.wait(seconds=1)
            self.post.deliver(message.email, box, message.folder)
        self._connect(box)

    def rename_a_login(self):
        box = self._server()
        self.tell(f"rename the login of {box.name}")
        self.post.rename_login(box)
        self._connect(box)

    def move_a_connection(self):
        box, name = self._server(), self.random.choice(["North", "South"])
        self.tell(f"move {box.name} to the vault {name}")
        vault = Vault.objects.get_or_create(name=name, limited=True)[0]
        connections.move(Connection.objects.get(name=box.name), vault, SYSTEM)

    def move_mail(self):
        if (box := self._server()).messages:
            message = self.random.choice(box.messages[-3:])
            folder = self.post.move(box, message)
            self.tell(f"move {message.email.subject!r} to {folder} in {box.name}")

    def restore_the_server(self):
        box = self._server()
        self.tell(f"{'restore' if box.backup else 'back up'} the server of {box.name}")
        (self.post.restore if box.backup else self.post.back_up)(box)

    def save_by_hand(self):
        pick = self.random.choice
        backfill = self.random.random() < 0.25
        mailbox, data_object, word = self._mailbox(), pick([*DATA_OBJECTS, "Mine"]), pick(FILTERS)
        self.tell(f"{'backfill' if backfill else 'save'} {word!r} of {mailbox} in {data_object!r}")
        cap = {} if backfill else {"max_emails": 100}
        save_emails(mailbox, all=backfill, data_object=data_object, subject_contains=word, **cap)
        saved = {(e, box) for e, box in self.post.inboxes() if box == mailbox and word in e.subject}
        if backfill:
            self.model.backfilled |= {email for email, _ in saved}
        self.model.saved |= saved

    # The workflows

    def edit(self, workflow, **changes):
        self.tell(f"edit {workflow.id}: {changes}")
        workflow.edit(replace(workflow.settings, **changes), timezone.now())
        self.site.save(workflow)

    def edit_the_filter(self):
        self.edit(self.any_workflow(), word=self.random.choice(FILTERS))

    def edit_the_steps(self):
        """Inserts, moves or removes a step, or replaces the save."""
        workflow = self.any_workflow()
        step = self.random.choice(["log", "gate", "gate", "save"])
        if step == "save":
            (other,) = {"save_emails", "save_all_emails"} - {workflow.settings.save}
            self.edit(workflow, save=other)
            return
        steps = [each for each in workflow.settings.steps if each != step]
        if step not in workflow.settings.steps or self.random.random() < 0.7:
            steps.insert(self.random.randint(0, len(steps)), step)
        self.edit(workflow, steps=tuple(steps))

    def edit_the_letter(self):
        workflow = self.any_workflow()
        setting = self.random.choice(["mistyped", "mistyped", "per_row"])
        self.edit(workflow, **{setting: not getattr(workflow.settings, setting)})

    def edit_the_source(self):
        workflow, pick = self.any_workflow(), self.random.choice
        choices = {"data_object": DATA_OBJECTS, "trigger": TRIGGERS, "mailbox": MAILBOXES}
        setting = pick([*choices])
        self.edit(workflow, **{setting: pick(choices[setting])})

    def rename_a_workflow(self):
        workflow = self.any_workflow()
        self.edit(workflow, name=f"{workflow.id} {len(self.story)}")

    def pause(self):
        paused = [each for each in self.model.workflows if each.paused]
        self._toggle(self.random.choice(self.model.workflows + paused * 4))

    def _toggle(self, workflow):
        self.tell(f"{'activate' if workflow.paused else 'pause'} {workflow.id}")
        if workflow.paused:
            activation.activate(self.site.row(workflow), SYSTEM)
        else:
            editing.pause(self.site.row(workflow), SYSTEM)
        workflow.paused = not workflow.paused

    # Faults

    def upset_smtp(self):
        smtp, reply = self.post.smtp, self.random.choice(["451 4.3.0 Later", "550 5.1.1 No", ""])
        if smtp.replies:
            self.tell("the SMTP server accepts mail again")
            smtp.replies.clear()
        elif reply:
            self.tell(f"the SMTP server answers {reply!r}")
            smtp.replies = {f"{each.id}@fund.example": reply for each in self.loaders}
        else:
            self.tell("the SMTP server will keep a message and hang up")
            smtp.hang_up_after.add(len(smtp.received) + self.random.randint(1, 2))

    def swing_the_gate(self):
        MENDED.symmetric_difference_update({GATE})
        self.tell(f"gate steps {'pass' if GATE in MENDED else 'fail'}")

    def restore_spark(self):
        """The first time, it makes the backup."""
        own = self.post.boxes[WORKSPACE]
        if not self._backup:
            self.tell("back up SPARK")
            back_up(path := self._scratch / f"backup-{len(self.story)}.tar", SYSTEM)
            self._backup = path, deepcopy(self.model), list(own.messages)
            return
        self.tell("restore SPARK, and have what the Mailbox lost sent again")
        (path, self.model, kept), self._backup = self._backup, None
        self.site.restore(path)
        self.has_restored = True
        self.person.give_up_on_uncertain_email()
        lost, own.messages = own.messages[len(kept) :], kept
        for message in lost:
            self.site.wait(seconds=1)
            self.post.deliver(message.email, own)
        for box in self.post.servers:
            self._connect(box)
        for workflow in self.loaders:
            workflow.paused = True
            if self.random.random() < 0.8:
                self._toggle(workflow)
