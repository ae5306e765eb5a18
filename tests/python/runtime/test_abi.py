"""The declarations in python/bindings/xla/abi.h against jaxlib's own header."""

import re
import subprocess
from pathlib import Path

import jax

PYTHON = Path(__file__).parents[3] / "python"

FIELDS = {
    "Extension Base": "type next",
    "Version Api_Version": "major=major_version minor=minor_version",
    "Metadata Metadata": "version=api_version traits",
    "MetadataExtension Metadata_Extension": "metadata",
    "Buffer Buffer": "type=dtype data rank shape=dims",
    "Buffers Args": "size each=args",
    "Buffers Rets": "size each=rets",
    "String ByteSpan": "data=ptr size=len",
    "Number Scalar": "type=dtype data=value",
    "Numbers Array": "type=dtype size data",
    "Attributes Attrs": "size types names values=attrs",
    "CreateError Error_Create_Args": "message code=errc",
    "DestroyError Error_Destroy_Args": "error",
    "GetStream Stream_Get_Args": "invocation=ctx stream",
    "GetDevice DeviceOrdinal_Get_Args": "invocation=ctx ordinal=device_ordinal",
    "Allocate DeviceMemory_Allocate_Args": "invocation=ctx size alignment data",
    "Free DeviceMemory_Free_Args": "invocation=ctx size data",
    "CallFrame CallFrame": "api invocation=ctx inputs=args outputs=rets attributes=attrs",
    "Api Api": "create_error=XLA_FFI_Error_Create destroy_error=XLA_FFI_Error_Destroy "
    "get_stream=XLA_FFI_Stream_Get get_device=XLA_FFI_DeviceOrdinal_Get "
    "allocate=XLA_FFI_DeviceMemory_Allocate free=XLA_FFI_DeviceMemory_Free",
}
ENUMS = {"ElementType": "DataType", "AttributeType": "AttrType", "ErrorCode": "Error_Code"}


def conditions():
    for structs, fields in FIELDS.items():
        ours, theirs = structs.split()
        for field in fields.split():
            own, other = field.split("=")[0], field.split("=")[-1]
            yield f"offsetof({ours}, {own}) == offsetof(XLA_FFI_{theirs}, {other})"
            yield f"sizeof({ours}::{own}) == sizeof(XLA_FFI_{theirs}::{other})"
    header = (PYTHON / "bindings/xla/abi.h").read_text()
    for ours, theirs in ENUMS.items():
        for name in re.findall(r"(\w+) =", re.search(rf"{ours} : int {{(.*?)}}", header, re.S)[1]):
            yield f"int({ours}::{name}) == XLA_FFI_{theirs}_{name.upper()}"
    yield "int(ExtensionType::metadata) == XLA_FFI_Extension_Metadata"
    yield "Version().major == XLA_FFI_API_MAJOR"


def complaints(conditions):
    source = '#include "xla/ffi/api/c_api.h"\n#include "bindings/xla/abi.h"\n'
    source += "using XLA_FFI_Base = decltype(XLA_FFI_Metadata_Extension::extension_base);\n"
    source += "using namespace serried::python::xla::abi;\n"
    source += "".join(f"static_assert({each});\n" for each in conditions)
    command = ["g++", "-std=c++20", "-fsyntax-only", "-fpermissive", "-w", "-xc++", "-"]
    folders = [f"-I{PYTHON}", f"-I{jax.ffi.include_dir()}"]
    return subprocess.run(
        [*command, *folders], input=source, text=True, capture_output=True, check=False
    ).stderr


def test_the_structs_and_numbers_are_xlas():
    assert complaints(conditions()) == ""
    assert "static assertion failed" in complaints(["sizeof(Number) == sizeof(XLA_FFI_Array)"])
