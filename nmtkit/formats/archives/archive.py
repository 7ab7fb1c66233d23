"""A zip archive whose XML members are changed, while the others are copied."""

import io
import zipfile
import zlib
from collections.abc import Iterable, Mapping

from lxml import etree
from lxml.etree import _Element as Element

from nmtkit.errors import InputError
from nmtkit.formats.syntax.xml import parse_xml

_MAX_MEMBERS = 10_000
_MAX_UNPACKED_BYTES = 500 << 20
_MAX_XML_BYTES = 50 << 20
_OLE_SIGNATURE = b"\xd0\xcf\x11\xe0"


class Archive:
    def __init__(self, content: bytes, what: str) -> None:
        """`what` is the kind of file, for messages, such as `Word document`."""
        self._content = content
        self._what = what
        self._members = self._unpack()
        self._by_name = {member.filename.lower(): member for member in self._members}

    def _unpack(self) -> dict[zipfile.ZipInfo, bytes]:
        if self._content.startswith(_OLE_SIGNATURE):
            raise InputError(
                "It has a password, or is in the old format of Office. Save it again with neither."
            )
        try:
            with zipfile.ZipFile(io.BytesIO(self._content)) as archive:
                members = archive.infolist()
                if len(members) > _MAX_MEMBERS:
                    raise InputError(f"It has over {_MAX_MEMBERS:,} members, which is the limit.")
                if sum(member.file_size for member in members) > _MAX_UNPACKED_BYTES:
                    raise InputError(
                        f"It unpacks to over {_MAX_UNPACKED_BYTES >> 20} MiB, which is the limit."
                    )
                if {member.compress_type for member in members} - {zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED}:
                    raise InputError(f"It is compressed in a way that {self._what}s never are.")
                # Asking for the declared size bounds the memory, even if that size is a lie.
                return {member: archive.open(member).read(member.file_size) for member in members}
        except (zipfile.BadZipFile, zlib.error, EOFError, OverflowError, RuntimeError, ValueError) as error:
            cause = str(error) or "it is cut short"
            raise InputError(f"It is not a valid {self._what}, or it is damaged: {cause}.") from None

    @property
    def names(self) -> list[str]:
        return [member.filename for member in self._members]

    def wrong_kind(self) -> InputError:
        return InputError(f"It is a zip archive, but there is no {self._what} in it.")

    def contents(self, names: Iterable[str]) -> dict[str, bytes]:
        """Those of these members that exist, in any letter case, under their own names."""
        found = dict.fromkeys(self._by_name[name.lower()] for name in names if name.lower() in self._by_name)
        if sum(member.file_size for member in found) > _MAX_XML_BYTES:
            raise InputError(
                f"Its text unpacks to over {_MAX_XML_BYTES >> 20} MiB of XML, which is the limit."
            )
        return {member.filename: self._members[member] for member in found}

    def parsed(self, names: Iterable[str]) -> dict[str, Element]:
        roots = {}
        for name, content in self.contents(names).items():
            try:
                roots[name] = parse_xml(content)
            except InputError as error:
                raise InputError(f"Its member {name} is damaged. {error}") from None
        return roots

    def packed(self, changed: Mapping[str, bytes | Element]) -> bytes:
        if not changed:
            return self._content
        packed = io.BytesIO()
        with zipfile.ZipFile(packed, "w") as archive:
            for member, content in self._members.items():
                new = changed.get(member.filename, content)
                if not isinstance(new, bytes):
                    new = etree.tostring(
                        new.getroottree(), encoding="UTF-8", xml_declaration=True, standalone=True
                    )
                archive.writestr(member, new)
        return packed.getvalue()
