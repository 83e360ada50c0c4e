"""Containers and protected documents, made for tests."""

import hashlib
import io
import struct
import zipfile

import pyzipper
from cryptography.hazmat.decrepit.ciphers.algorithms import ARC4
from cryptography.hazmat.primitives.ciphers import Cipher
from msoffcrypto.format.ooxml import OOXMLFile

from files.passwords import PASSWORDS_KIND
from tests.support.actors import SYSTEM
from vaults import connections
from vaults.models import Vault

# From the PDF standard's password algorithm.
PDF_PADDING = bytes.fromhex("28bf4e5e4e758a4164004e56fffa01082e2e00b6d0683e802f0ca9fe6453697a")


def zipped(files, password=None, method=zipfile.ZIP_DEFLATED):
    out = io.BytesIO()
    with pyzipper.AESZipFile(out, "w", method) as archive:
        if password:
            archive.setpassword(password.encode())
            archive.setencryption(pyzipper.WZ_AES)
        for name, data in files.items():
            archive.writestr(name, data)
    return out.getvalue()


TYPES = b'<Types xmlns="http://schemas.openxmlformats.org/package/2006/content-types"/>'
WORKBOOK = zipped({"[Content_Types].xml": TYPES + b" " * 8000}, method=zipfile.ZIP_STORED)


def protected_workbook(password):
    out = io.BytesIO()
    OOXMLFile(io.BytesIO(WORKBOOK)).encrypt(password, out)
    return out.getvalue()


def protected_pdf(password):
    owner, permissions, identifier = bytes(32), -4, b"0" * 16
    seed = (password.encode() + PDF_PADDING)[:32] + owner + struct.pack("<i", permissions)
    key = hashlib.md5(seed + identifier).digest()[:5]
    user = Cipher(ARC4(key), None).encryptor().update(PDF_PADDING)
    return (
        "%PDF-1.4\n1 0 obj <</Type/Catalog/Pages 2 0 R>> endobj\n"
        "2 0 obj <</Type/Pages/Kids[3 0 R]/Count 1>> endobj\n"
        "3 0 obj <</Type/Page/Parent 2 0 R/MediaBox[0 0 99 99]>> endobj\n"
        f"4 0 obj <</Filter/Standard/V 1/R 2/P {permissions}/O<{owner.hex()}>/U<{user.hex()}>>>"
        f" endobj\ntrailer <</Root 1 0 R/Encrypt 4 0 R/ID[<{identifier.hex()}>]>>\n%%EOF"
    ).encode()


def outlook_message(subject, sender, body, attachments, rtf=None):
    """A .msg file: a compound file of 512-byte sectors, with every stream in its mini stream."""

    def storage(header_bytes, properties):
        index, streams = bytes(header_bytes), {}
        for tag, value in properties.items():
            data = value.encode("utf-16-le") if isinstance(value, str) else value
            index += struct.pack("<4I", tag, 6, len(data), 0)
            streams[f"__substg1.0_{tag:08X}"] = data
        return streams | {"__properties_version1.0": index}

    bodies = {tag: each for tag, each in {0x1000001F: body, 0x10090102: rtf}.items() if each}
    root = storage(32, {0x0037001F: subject, 0x5D01001F: sender} | bodies)
    for number, (name, data) in enumerate(attachments.items()):
        root[f"__attach_version1.0_#{number:08X}"] = storage(
            8, {0x3707001F: name, 0x37010102: data}
        )
    return _compound_file(root)


def _compound_file(root):
    none, end = 0xFFFFFFFF, 0xFFFFFFFE
    entries, mini, mini_fat = [], bytearray(), []

    def chain(table, size, unit):
        start, count = len(table), -(-size // unit)
        table += [*range(start + 1, start + count), end]
        return start

    def add(name, content, sibling):
        entry = {"name": name, "right": sibling, "child": none, "start": 0, "size": 0, "kind": 1}
        entries.append(entry)
        place = len(entries) - 1
        if isinstance(content, dict):
            for child, inner in content.items():
                entry["child"] = add(child, inner, entry["child"])
        else:
            entry.update(kind=2, start=chain(mini_fat, len(content), 64), size=len(content))
            mini.extend(content + bytes(-len(content) % 64))
        return place

    def packed(entry):
        name = entry["name"].encode("utf-16-le")
        links = entry["kind"], 1, none, entry["right"], entry["child"]
        return struct.pack(
            "<64sHBB3I36xIQ", name, len(name) + 2, *links, entry["start"], entry["size"]
        )

    def table(numbers):
        return struct.pack("<128I", *numbers, *[none] * (128 - len(numbers)))

    add("Root Entry", root, none)
    fat = [0xFFFFFFFD, end]
    entries[0].update(kind=5, start=chain(fat, len(mini), 512), size=len(mini))
    directory = b"".join(map(packed, entries))
    header = struct.pack(
        "<8s16x5H10x8I", bytes.fromhex("d0cf11e0a1b11ae1"), 0x3E, 3, 0xFFFE, 9, 6,
        1, chain(fat, len(directory), 512), 0, 4096, 1, 1, end, 0,
    )  # fmt: skip
    sectors = [header + table([0])[:436], table(fat), table(mini_fat), bytes(mini), directory]
    return b"".join(each + bytes(-len(each) % 512) for each in sectors)


def add_password(password, senders="fabrikam.example", vault=None):
    name, config = f"Password {password}", {"senders": senders}
    connection = connections.draft(name, PASSWORDS_KIND, vault or Vault.default(), config)
    connections.give_secret(connection, {"password": password})
    connections.keep_if_it_works(connection, SYSTEM)
