"""Rebuilds ONNX Runtime's CUDA provider with the machine code of one compute capability.

The published library holds code for six, each image compressed by itself. Stored plainly, the images
of one are larger than all that, but they resemble each other so much that xz then gets them far smaller.
They no longer fit their section, so they go into a new segment at the library's end.
"""

import io
import struct
from collections.abc import Iterator
from dataclasses import dataclass

import zstandard
from elftools.elf.elffile import ELFFile

# A fat binary is this header and then its images: magic, version, the header's size, the images' size.
FAT_BINARY = struct.Struct("<IHHQ")
FAT_BINARY_MAGIC = 0xBA55ED50
# An image's header starts so: kind and version, its own size, the image's size with and without padding,
# other fields, capability, the place of its name, flags, a reserved field, the size before compression.
IMAGE = struct.Struct("<4sIQI8sI8sQ8sQ")
COMPRESSED_WITH_ZSTD = 0x8000
PAGE = 4096


@dataclass(frozen=True)
class Image:
    capability: int
    header: bytes
    code: memoryview

    def as_published(self) -> bytes:
        return self.header + self.code

    def decompressed(self) -> bytes:
        kind, header_size, _, used, other, capability, name, flags, reserved, size = IMAGE.unpack_from(self.header)
        if not flags & COMPRESSED_WITH_ZSTD:
            raise ValueError(f"an image has the flags {flags:#x}, and is not compressed with zstd")
        code = zstandard.decompress(self.code[:used], size)
        code += bytes(-len(code) % 8)
        flags &= ~COMPRESSED_WITH_ZSTD
        start = IMAGE.pack(kind, header_size, len(code), 0, other, capability, name, flags, reserved, 0)
        return bytes(start + self.header[IMAGE.size :] + code)


def images_at(library: memoryview, start: int) -> Iterator[Image]:
    magic, _, header_size, size = FAT_BINARY.unpack_from(library, start)
    if magic != FAT_BINARY_MAGIC:
        raise ValueError(f"there is no fat binary at {start:#x}")
    at = start + header_size
    while at < start + header_size + size:
        _, image_header, padded, _, _, capability, *_ = IMAGE.unpack_from(library, at)
        code = at + image_header
        yield Image(capability, bytes(library[at:code]), library[code : code + padded])
        at = code + padded


def fat_binary(image: bytes) -> bytes:
    return FAT_BINARY.pack(FAT_BINARY_MAGIC, 1, FAT_BINARY.size, len(image)) + image


def slim(published: bytes, capability: int) -> bytearray:
    elf = ELFFile(io.BytesIO(published))
    section = elf.get_section_by_name(".nv_fatbin")
    old_offset, old_address, old_size = section["sh_offset"], section["sh_addr"], section["sh_size"]
    library = bytearray(published) + bytes(-len(published) % PAGE)
    library[old_offset : old_offset + old_size] = bytes(old_size)
    offset = len(library)
    address = max(segment["p_vaddr"] + segment["p_memsz"] for segment in elf.iter_segments("PT_LOAD"))
    address += -address % PAGE

    # The library reaches each fat binary through one pointer, which the loader fills in from a relocation.
    relocations = elf.get_section_by_name(".rela.dyn")
    pointers = [
        (index, relocation, list(images_at(memoryview(published), relocation["r_addend"] - old_address + old_offset)))
        for index, relocation in enumerate(relocations.iter_relocations())
        if old_address <= relocation["r_addend"] < old_address + old_size
    ]
    every_image = [image for _, _, images in pointers for image in images]
    if sum(len(image.header) + len(image.code) for image in every_image) + len(pointers) * FAT_BINARY.size != old_size:
        raise ValueError("the relocations do not account for every fat binary")
    # A fat binary with no code for this GPU stays one, in the least room.
    foreign = min(
        (image for image in every_image if image.capability // 10 != capability // 10), key=lambda i: len(i.code)
    )
    for index, relocation, images in pointers:
        relocation.entry["r_addend"] = address + len(library) - offset
        place(library, relocations["sh_offset"], index, elf.structs.Elf_Rela.build(relocation.entry))
        ours = next((image for image in images if image.capability == capability), None)
        library += fat_binary(ours.decompressed() if ours else foreign.as_published())

    size = len(library) - offset
    # The segment takes the entry of a note, which nothing needs. Loaded segments must be listed in rising order.
    segments = [segment.header for segment in elf.iter_segments()]
    added = next(segment for segment in segments if segment["p_type"] == "PT_NOTE")
    segments.remove(added)
    segments.append(added)
    added.update(
        p_type="PT_LOAD", p_offset=offset, p_vaddr=address, p_paddr=address, p_filesz=size, p_memsz=size, p_align=PAGE
    )
    place(library, elf["e_phoff"], 0, b"".join(map(elf.structs.Elf_Phdr.build, segments)))
    # Only tools such as cuobjdump read the section's header.
    section.header.update(sh_offset=offset, sh_addr=address, sh_size=size)
    place(library, elf["e_shoff"], elf.get_section_index(section.name), elf.structs.Elf_Shdr.build(section.header))
    return library


def place(library: bytearray, table: int, index: int, entry: bytes) -> None:
    start = table + index * len(entry)
    library[start : start + len(entry)] = entry
