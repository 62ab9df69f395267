"""Stands in for TensorRT and pycuda. It runs plans on ONNX Runtime, and keeps their rules on contexts and streams."""

import enum
import json
import sys
from types import SimpleNamespace

import numpy as np
import onnx
import onnxruntime

from crackwatch.infer.engine import TILE_PX


class Double:
    def __init__(self, version):
        self.version, self.used = version, set()  # of (class, attribute, number of arguments or None)
        self.memory, self.queued, self.depth, self.builds = {}, [], 0, []
        self.spoil = lambda half, output: output

    def modules(self):
        cuda = self._cuda()
        return {"tensorrt": self._tensorrt(), "pycuda": SimpleNamespace(driver=cuda), "pycuda.driver": cuda}

    def _recorded(self, kind, **members):
        used = self.used

        class Recorded:
            def __getattr__(self, name):
                if name not in members:
                    raise AttributeError(name)
                if not callable(members[name]) or type(members[name]).__name__ == "Recorded":
                    used.add((kind, name, None))
                    return members[name]

                def call(*arguments):
                    used.add((kind, name, len(arguments)))
                    return members[name](*arguments)

                return call

            def __setattr__(self, name, value):
                used.add((kind, name, None))
                members[name] = value

            def __call__(self, *_):
                return self

        return Recorded()

    def _constants(self, kind, *names):
        return self._recorded(kind, **enum.IntEnum(kind, names).__members__)

    def _tensorrt(self):
        def builder(_logger):
            state = SimpleNamespace(model=None, flags=set(), most=None, kept=set())
            tensor = self._recorded("ITensor", name="tiles", dtype="float32")

            def layer(index):
                name = state.model.graph.node[index].name
                return self._recorded(
                    "ILayer",
                    name=name,
                    get_input=lambda _: tensor,
                    get_output=lambda _: tensor,
                    set_output_type=lambda *_: state.kept.add(name),
                )

            def build(_network, _config):
                assert self.depth, "no CUDA context is current"
                typed_half = any(each.data_type == onnx.TensorProto.FLOAT16 for each in state.model.graph.initializer)
                self.builds.append(SimpleNamespace(half=typed_half or bool(state.flags), kept=state.kept))
                return memoryview(bytes([self.builds[-1].half, state.most or 1]) + state.model.SerializeToString())

            self.state, self.network = (
                state,
                self._recorded("INetworkDefinition", get_input=lambda _: tensor, get_layer=layer, num_layers=0),
            )
            return self._recorded(
                "Builder",
                create_network=lambda _flags: self.network,
                create_builder_config=lambda: self._recorded(
                    "IBuilderConfig",
                    set_flag=state.flags.add,
                    set_memory_pool_limit=lambda *_: None,
                    add_optimization_profile=lambda _: 0,
                ),
                create_optimization_profile=lambda: self._recorded(
                    "IOptimizationProfile",
                    set_shape=lambda _name, _least, _usual, most: setattr(state, "most", most[0]),
                ),
                build_serialized_network=build,
            )

        def parse(content):
            self.state.model = onnx.load_from_string(content)
            self.network.num_layers = len(self.state.model.graph.node)
            return not getattr(self, "unreadable", False)

        error = self._recorded("ParserError", desc=lambda: "no such operator")
        return self._recorded(
            "",
            __version__=self.version,
            __spec__=None,
            Logger=self._constants("Logger", "ERROR"),
            Builder=builder,
            OnnxParser=lambda *_: self._recorded("OnnxParser", parse=parse, get_error=lambda _: error),
            Runtime=lambda _: self._recorded("Runtime", deserialize_cuda_engine=self._engine),
            NetworkDefinitionCreationFlag=self._constants(
                "NetworkDefinitionCreationFlag", "EXPLICIT_BATCH", "STRONGLY_TYPED"
            ),
            BuilderFlag=self._constants("BuilderFlag", "FP16", "PREFER_PRECISION_CONSTRAINTS"),
            MemoryPoolType=self._constants("MemoryPoolType", "WORKSPACE"),
            TensorIOMode=self._recorded("TensorIOMode", INPUT="in"),
            uint8="uint8",
            float16="float16",
            float32="float32",
        )

    def _engine(self, plan):
        try:
            session = onnxruntime.InferenceSession(plan[2:], providers=["CPUExecutionProvider"])
        except Exception:
            return None
        tensors = {each.name: each for each in (*session.get_inputs(), *session.get_outputs())}
        first, addresses, shape = session.get_inputs()[0], {}, []

        metadata = session.get_modelmeta().custom_metadata_map
        side_px = json.loads(metadata["imgsz"])[0] if metadata["task"] == "areas" else TILE_PX

        def set_shape(_name, new):
            assert not self.queued, "the context is still at work"
            shape[:] = new
            return new[0] <= plan[1] and list(new[1:]) == [
                side_px if isinstance(side, str) else side for side in first.shape[1:]
            ]

        def view(name, dtype):
            return self.memory[addresses[name]].view(dtype)

        def execute():
            dtype = np.uint8 if first.type == "tensor(uint8)" else np.float32
            outputs = session.run(None, {first.name: view(first.name, dtype)[: np.prod(shape)].reshape(shape)})
            for name, output in zip(list(tensors)[1:], outputs, strict=True):
                with np.errstate(invalid="ignore"):
                    view(name, output.dtype)[: output.size] = self.spoil(plan[0], output).ravel()

        def output_shape(name):
            dtype = np.uint8 if first.type == "tensor(uint8)" else np.float32
            return [shape[0], *session.run([name], {first.name: np.zeros([1, *shape[1:]], dtype)})[0].shape[1:]]

        context = self._recorded(
            "IExecutionContext",
            set_input_shape=set_shape,
            get_tensor_shape=lambda name: shape if name == first.name else output_shape(name),
            set_tensor_address=addresses.__setitem__,
            execute_async_v3=lambda _stream: self._queue(execute),
        )
        return self._recorded(
            "ICudaEngine",
            num_io_tensors=len(tensors),
            get_tensor_name=list(tensors).__getitem__,
            get_tensor_mode=lambda name: "in" if name == first.name else "out",
            get_tensor_dtype=lambda name: "uint8" if tensors[name].type == "tensor(uint8)" else "float32",
            create_execution_context=lambda: context,
        )

    def _queue(self, work):
        """Nothing happens until the stream is waited for."""
        assert self.depth, "no CUDA context is current"
        self.queued.append(work)
        return True

    def _cuda(self):
        def move(by):
            self.depth += by

        class Allocation(bytearray):
            def get_device_pointer(self):
                return id(self)

        def allocate(shape, dtype, mem_flags):
            assert self.depth and mem_flags == "mapped", "no CUDA context is current, or the GPU cannot reach it"
            allocation = Allocation(int(np.prod(shape)) * np.dtype(dtype).itemsize)
            self.memory[id(allocation)] = np.frombuffer(allocation, np.uint8)
            return np.ndarray(shape, dtype, allocation)

        def synchronize():
            while self.queued:
                self.queued.pop(0)()

        context = SimpleNamespace(push=lambda: move(1))
        device = SimpleNamespace(
            retain_primary_context=lambda: context, name=lambda: "Double", compute_capability=lambda: (8, 7)
        )
        return SimpleNamespace(
            init=lambda: None,
            Error=type("Error", (Exception,), {}),
            Device=lambda _: device,
            Context=SimpleNamespace(pop=lambda: move(-1)),
            Stream=lambda: SimpleNamespace(handle=1, synchronize=synchronize),
            pagelocked_empty=allocate,
            host_alloc_flags=SimpleNamespace(DEVICEMAP="mapped"),
        )

    def install(self, monkeypatch, cache):
        monkeypatch.setenv("XDG_CACHE_HOME", str(cache))
        for name, module in self.modules().items():
            monkeypatch.setitem(sys.modules, name, module)
        for name in ("builder", "engine", "cache"):  # imported anew now, and forgotten afterwards
            monkeypatch.setitem(sys.modules, f"crackwatch.infer.tensorrt_{name}", None)
            del sys.modules[f"crackwatch.infer.tensorrt_{name}"]
        return self
