"""A data loader's last step: decoded photos of different sizes become scaled float16 tensors.

The photos cross to the device as one buffer of bytes. One call then converts them all, and turns
each from height x width x channel to channel x height x width. Runs on a GPU if there is one.
"""

import sys

import torch

import serried as sr


def decode_photos(count: int = 64) -> list[torch.Tensor]:
    """Stands for a JPEG decoder."""
    sides = torch.randint(200, 700, (count, 2)).tolist()
    return [torch.randint(256, (height, width, 3), dtype=torch.uint8) for height, width in sides]


def load(photos: list[torch.Tensor], device: str) -> sr.Batch:
    packed = sr.Batch(photos).to_ragged()
    rows = sr.Ragged(packed.values.to(device), packed.offsets)
    planes = [
        row.view(photo.shape).permute(2, 0, 1) for row, photo in zip(rows, photos, strict=True)
    ]
    images: sr.Batch = sr.cast(planes, "float16", scale=1 / 255)
    return images


def main() -> None:
    torch.manual_seed(0)
    photos = decode_photos()
    images = load(photos, "cuda" if torch.cuda.is_available() else "cpu")
    print(f"{len(images)} images on {images[0].device}; the first is {tuple(images[0].shape)}")
    for image, photo in zip(images, photos, strict=True):
        if not torch.equal(image.cpu(), (photo.permute(2, 0, 1) * (1 / 255)).half()):
            sys.exit("serried and PyTorch disagree")
    print("serried and PyTorch agree")


if __name__ == "__main__":
    main()
