"""Records and imports for the tests of the party use cases."""

from itertools import count

from speculapro.records.model import Place, StoredRecord
from speculapro.roles.persist import writer
from speculapro.workspace.parties.party_file import read_party_file
from speculapro.workspace.parties.party_import import import_parties

_OFFSETS = count()


def store(book, *records):
    """As the persister does."""
    batch = [StoredRecord(record, Place("topic", 0, next(_OFFSETS))) for record in records]

    async def write():
        await writer.add_months(book.system, batch)
        async with book.system.transaction():
            await writer.write(book.system, book.workspace, batch)

    book.run(write())


def load(book, text):
    book.run(import_parties(book.by(), read_party_file(book.file("parties", text), book.workspace)))


def refs(parties):
    return [each.ref for each in parties]
