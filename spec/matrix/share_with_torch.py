"""Runs LuaJIT inside Python, and passes tensors both ways through DLPack."""

import ctypes

import torch
from torch.utils import dlpack

lua = ctypes.CDLL("libluajit-5.1.so.2", ctypes.RTLD_GLOBAL)
lua.luaL_newstate.restype = lua.lua_touserdata.restype = ctypes.c_void_p
lua.lua_tolstring.restype = ctypes.c_char_p
lua.lua_tonumber.restype = ctypes.c_double
state = ctypes.c_void_p(lua.luaL_newstate())
lua.luaL_openlibs(state)

api = ctypes.pythonapi
api.PyCapsule_GetPointer.restype = ctypes.c_void_p
api.PyCapsule_New.restype = ctypes.py_object
FRESH, USED = b"dltensor", b"used_dltensor"


def run(code: str) -> float:
    if lua.luaL_loadstring(state, code.encode()) or lua.lua_pcall(state, 0, 1, 0):
        raise RuntimeError(lua.lua_tolstring(state, -1, None).decode())
    return lua.lua_tonumber(state, -1)


def check(device: str, matrix_class: str) -> None:
    theirs = torch.arange(12.0, device=device).view(3, 4)
    capsule = ctypes.py_object(dlpack.to_dlpack(theirs[:, 1:3]))
    address = api.PyCapsule_GetPointer(capsule, FRESH)
    api.PyCapsule_SetName(capsule, USED)
    torch.cuda.synchronize()
    assert run(f"m = nerv.from_dlpack(ffi.cast('void *', {address})) return m:add(m, 100):sum()") == 633
    assert theirs[2].tolist() == [8, 109, 110, 11]

    address = int(run(f"m = nerv.{matrix_class}(2, 3):fill(2) return tonumber(ffi.cast('uintptr_t', m:to_dlpack()))"))
    ours = dlpack.from_dlpack(api.PyCapsule_New(ctypes.c_void_p(address), FRESH, None))
    assert (ours.device.type, ours.dtype, ours.shape) == (device, torch.bfloat16, (2, 3))
    ours.mul_(4)
    torch.cuda.synchronize()
    assert run("return m:sum()") == 48
    print(device, "ok")


run('package.path = "lua/?.lua;lua/?/init.lua;" .. package.path require("nerv") ffi = require("ffi")')
check("cpu", "MMatrixBFloat16")
check("cuda", "CuMatrixBFloat16")
lua.lua_close(state)
