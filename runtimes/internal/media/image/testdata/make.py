"""Draws one picture, saves it in every kind of file, and records the pixels that transformers makes of each.

"$(.ci/python reference)" runtimes/internal/media/image/testdata/make.py
"""

import json
import shutil
import struct
from pathlib import Path
from typing import Any

import numpy as np
import transformers
from PIL import Image, ImageDraw
from transformers.image_utils import load_image

FILES = Path(__file__).parent / "files"
# Scaling hides small errors, so this has every pixel of some lossy files.
DECODED = FILES.with_name("decoded")
LOSSY = ["plain.jpg", "progressive.jpg", "narrow.jpg", "cmyk.jpg", "ycck.jpg", "jpeg-ycbcr.tiff", "plain.webp"]
COLOURS, FILL_ORDER, PREDICTOR = 262, 266, 317
BYTEWISE = {"do_rescale": False, "do_normalize": False}
SMALL = {"size": {"height": 10, "width": 12}}
# Each has its class and its options.
PROCESSORS: dict[str, dict[str, Any]] = {
    "ViT": {"size": 16},
    "Siglip": {"size": {"height": 9, "width": 130}, "resample": 1},
    "CLIP": {"size": 14, "crop_size": 13},
    "Bit": {"size": {"shortest_edge": 9}, "crop_size": {"height": 12, "width": 18}, "do_normalize": False},
    "ConvNext": {"size": 14, "crop_pct": 0.8, "image_mean": 0.4, "rescale_factor": 0.01},
    "Beit": {"size": 11},
    "DeiT": {"size": 12, "crop_size": 9},
    "MobileNetV1": {"size": 12, "crop_size": 9},
    "MobileNetV2": {"size": 11, "crop_size": 8},
}


def draw(width: int = 101, height: int = 75) -> Image.Image:
    y, x = np.mgrid[:height, :width]
    picture = Image.fromarray(np.dstack([x * 255 // width, y * 255 // height, (x + y) % 64 * 4]).astype(np.uint8))
    pen = ImageDraw.Draw(picture)
    pen.ellipse((8, 6, 44, 40), fill="red", outline="black")
    pen.rectangle((55, 30, 92, 66), fill="white", outline="blue")
    return picture


def turned(orientation: int) -> Image.Exif:
    exif = Image.Exif()
    exif[0x0112] = orientation
    return exif


def save_files() -> None:
    picture = draw()
    clear = picture.copy()
    clear.putalpha(picture.getchannel("R"))
    inked = Image.merge("CMYK", (*picture.split(), picture.getchannel("G").point(lambda level: level // 2)))
    inset = Image.new("RGBA", (140, 95))
    inset.paste(picture, (30, 10))
    files: dict[str, tuple[Image.Image, dict[str, Any]]] = {
        **{f"plain.{kind}": (picture, {}) for kind in ("png", "jpg", "webp", "gif", "bmp")},
        **{f"grey.{kind}": (picture.convert("L"), {}) for kind in ("png", "jpg", "tiff")},
        **{f"clear.{kind}": (clear, {"lossless": True, "exact": True}) for kind in ("png", "webp")},
        **{f"turned-{n}.jpg": (picture, {"exif": turned(n)}) for n in range(2, 9)},
        **{f"turned.{kind}": (picture, {"exif": turned(6), "lossless": True}) for kind in ("png", "webp")},
        "turned.tiff": (picture, {"tiffinfo": {0x0112: 6}, "compression": "tiff_lzw"}),
        "clear.tiff": (clear, {"compression": "tiff_adobe_deflate"}),
        "clear.gif": (picture.quantize(16), {"transparency": 3}),
        "clear-palette.png": (picture.quantize(16), {"transparency": 3}),
        "progressive.jpg": (picture, {"progressive": True, "subsampling": 1}),
        "cmyk.jpg": (picture.convert("CMYK"), {}),
        "full-chroma.jpg": (picture, {"subsampling": 0}),
        "narrow.jpg": (picture.crop((6, 0, 10, 40)), {}),
        "cmyk.tiff": (inked, {"compression": "tiff_lzw", "tiffinfo": {PREDICTOR: 2}}),
        **{
            f"jpeg-{image.mode.lower()}.tiff": (image, {"compression": "jpeg", "strip_size": 6000})
            for image in (picture, inked, picture.convert("L"), picture.convert("YCbCr"))
        },
        "animated.webp": (picture, {"save_all": True, "append_images": [picture.rotate(90)]}),
        "animated-inset.webp": (inset, {"save_all": True, "append_images": [inset.rotate(90)], "lossless": True}),
        "one-bit.png": (picture.convert("1"), {}),
        "fax.tiff": (picture.convert("1"), {"compression": "group4"}),
        "fax-white.tiff": (picture.convert("1"), {"compression": "group3", "tiffinfo": {COLOURS: 0, FILL_ORDER: 2}}),
        "spare-channel.tiff": (picture.convert("RGBX"), {"compression": "tiff_adobe_deflate"}),
        "turned-animated.webp": (picture, {"exif": turned(6), "save_all": True, "append_images": [inked]}),
        # The orientation is a long integer, and the WebP's chunk starts with JPEG's label. Pillow takes one label off.
        "turned-long.jpg": (picture, {"exif": b"Exif\0\0II*\0" + struct.pack("<I3H3I", 8, 1, 0x0112, 4, 1, 6, 0)}),
        "turned-labelled.webp": (picture, {"exif": b"Exif\0\0" + turned(6).tobytes()}),
        "thin.png": (draw(2, 300), {}),
    }
    for name, (image, options) in files.items():
        image.save(FILES / name, **options)
    # The same blocks, laid out with chroma that Pillow does not write: as wide as luma, and a quarter as wide.
    for name, subsampling, factors in [("tall", 1, 0x12), ("quarter", 2, 0x41)]:
        picture.crop((0, 0, 64, 64)).save(path := FILES / f"{name}-chroma.jpg", subsampling=subsampling)
        patched = bytearray(path.read_bytes())
        patched[patched.index(b"\xff\xc0") + 11] = factors
        path.write_bytes(patched)
    # Adobe's marker says that the first three inks are stored as luma and chroma.
    patched = bytearray((FILES / "cmyk.jpg").read_bytes())
    patched[patched.index(b"Adobe") + 11] = 2
    (FILES / "ycck.jpg").write_bytes(patched)
    # Pillow writes no first frame that is smaller than its picture.
    for name in ("plain.gif", "clear.gif"):
        file = (FILES / name).read_bytes()
        frames = (struct.pack("<c4H", b",", *corner, *picture.size) for corner in ((0, 0), (30, 9)))
        file = file.replace(next(frames), next(frames))
        (FILES / f"inset-{name}").write_bytes(file[:6] + struct.pack("<2H", 140, 95) + file[10:])


def pixels(processor: Any, name: str) -> list[float]:
    return [round(value, 5) for value in processor(load_image(str(FILES / name))).pixel_values[0].ravel().tolist()]


if __name__ == "__main__":
    shutil.rmtree(FILES, ignore_errors=True)
    FILES.mkdir()
    save_files()
    shutil.rmtree(DECODED, ignore_errors=True)
    DECODED.mkdir()
    for file in [*FILES.glob("*-chroma.jpg"), *(FILES / name for name in LOSSY)]:
        load_image(str(file)).save(DECODED / f"{file.name}.png", optimize=True)
    cases = [("ViT", SMALL | BYTEWISE, file.name) for file in sorted(FILES.iterdir())]
    cases += [(kind, options, name) for kind, options in PROCESSORS.items() for name in ("plain.png", "thin.png")]
    cases += [("CLIP", PROCESSORS["CLIP"] | BYTEWISE, f"turned-{n}.jpg") for n in range(2, 9)]
    expected = [
        {"config": {"image_processor_type": f"{kind}ImageProcessor"} | options, "file": name}
        | {"pixels": pixels(getattr(transformers, f"{kind}ImageProcessorPil")(**options), name)}
        for kind, options, name in cases
    ]
    # Pillow clips 16-bit grey to white, so this file should give what its 8-bit twin does.
    Image.fromarray(np.array(draw().convert("L")).astype(np.uint16) * 257).save(FILES / "grey-16.png")
    expected += [case | {"file": "grey-16.png"} for case in expected if case["file"] == "grey.png"]
    FILES.with_name("expected.json").write_text(json.dumps(expected, separators=(",", ":")) + "\n")
