"""PyTorch models with seeded weights. A case writes its model to a path, and gives its inputs."""
import torch
import torchvision
import transformers
from torch import nn
from torch.nn import functional as F


def exported(make, inputs, dynamo):
    def write(path):
        torch.manual_seed(1)
        model, given = make(), inputs()
        # Fresh statistics would let the activations of a deep network die away.
        norms = [each for each in model.modules() if isinstance(each, nn.BatchNorm2d)]
        for norm in norms:
            norm.momentum = 1
        if norms:
            with torch.no_grad():
                model.train()(*(torch.cat([x, x.flip(-1) * 0.7]) for x in given))
        options = dict(dynamo=True, external_data=False, verbose=False) if dynamo else dict(dynamo=False, opset_version=17)
        torch.onnx.export(model.eval(), given, path, **options)
        return [x.numpy() for x in given]

    return write


class Calling(nn.Module):
    """`call(module, *inputs)` as a module."""

    def __init__(self, call, module=None):
        super().__init__()
        self.call, self.module = call, module

    def forward(self, *inputs):
        return self.call(self.module, *inputs)


def floats(*shapes):
    return lambda: tuple(torch.randn(shape) for shape in shapes)


def tokens(length):
    return lambda: (torch.randint(0, 8000, (1, length)),)


def vision(name, dynamo):
    return exported(lambda: torchvision.models.get_model(name, weights=None), floats((1, 3, 224, 224)), dynamo)


def transformer(model, config, inputs, dynamo, **sizes):
    make = lambda: getattr(transformers, model)(getattr(transformers, config)(attn_implementation="eager", **sizes))
    return exported(lambda: Calling(lambda m, x: m(x)[0], make()), inputs, dynamo)


def separable(channels, outputs, size=3, stride=1):
    return nn.Sequential(nn.Conv2d(channels, channels, size, stride, size // 2, groups=channels), nn.Conv2d(channels, outputs, 1))


def enhancer():
    """Zero-DCE's shape: 32 channels at the picture's full size."""
    def call(layers, x):
        a = F.relu(layers[0](x))
        b = F.relu(layers[1](a))
        c = F.relu(layers[2](b))
        curves = torch.tanh(layers[4](torch.cat([a, F.relu(layers[3](torch.cat([b, c], 1)))], 1)))
        for curve in curves.split(3, 1):
            x = x + curve * (x * x - x)
        return x

    sizes = [(3, 32), (32, 32), (32, 32), (64, 32), (64, 24)]
    return Calling(call, nn.ModuleList(nn.Conv2d(a, b, 3, 1, 1) for a, b in sizes))


def face_detector():
    """BlazeFace's shape, channels-last at both ends and with explicit padding, as tf2onnx writes it."""
    widths = [24, 24, 28, 32, 36, 42, 48, 56, 64, 72, 80, 88, 96, 96]
    strides = [2 if b in (32, 48) else 1 for b in widths[1:]]

    def call(m, x):
        x = F.relu(m[0](F.pad(x.permute(0, 3, 1, 2), (1, 2, 1, 2))))
        for block, a, b, stride in zip(m[2:], widths, widths[1:], strides):
            skip = F.max_pool2d(x, 2) if stride == 2 else x
            x = F.relu(block(x) + F.pad(skip, (0, 0, 0, 0, 0, b - a)))
        return m[1](x).permute(0, 2, 3, 1).reshape(1, -1, 16)

    blocks = [separable(a, b, 3, stride) for a, b, stride in zip(widths, widths[1:], strides)]
    return Calling(call, nn.ModuleList([nn.Conv2d(3, 24, 5, 2), nn.Conv2d(96, 32, 1), *blocks]))


def segmenter():
    """A portrait segmenter's shape: channels-last, 16 to 32 channels, squeeze and excite, and bilinear upsampling."""
    def call(m, x):
        a = F.hardswish(m[0](x.permute(0, 3, 1, 2)))
        b = F.relu(m[1](a))
        c = F.hardswish(m[3](F.relu(m[2](b))))
        c = c * torch.sigmoid(m[4](c.mean((2, 3), keepdim=True)))
        b = F.relu(m[5](F.interpolate(c, scale_factor=2.0, mode="bilinear"))) + b
        a = F.relu(m[6](F.interpolate(b, scale_factor=2.0, mode="bilinear"))) + a
        return torch.sigmoid(m[7](a)).permute(0, 2, 3, 1)

    layers = [nn.Conv2d(3, 16, 3, 2, 1), separable(16, 24, 3, 2), separable(24, 32, 5, 2), separable(32, 32, 5)]
    layers += [nn.Conv2d(32, 32, 1), separable(32, 24), separable(24, 16), nn.ConvTranspose2d(16, 1, 2, 2)]
    return Calling(call, nn.ModuleList(layers))


def upscaler():
    layers = [nn.Conv2d(1, 64, 5, 1, 2), nn.ReLU(), nn.Conv2d(64, 32, 3, 1, 1), nn.ReLU(), nn.Conv2d(32, 9, 3, 1, 1)]
    return nn.Sequential(*layers, nn.PixelShuffle(3))


def dense(*widths):
    layers = [layer for a, b in zip(widths, widths[1:]) for layer in (nn.Linear(a, b), nn.ReLU())]
    return lambda: nn.Sequential(nn.Flatten(), *layers[:-1], nn.Softmax(-1))


def tagger():
    parts = nn.ModuleList([nn.Embedding(8000, 128), nn.LSTM(128, 128, batch_first=True, bidirectional=True), nn.Linear(256, 17)])
    return Calling(lambda m, ids: m[2](m[1](m[0](ids))[0]), parts)


def detections(_, raw):
    """What follows YOLO's head: boxes from centres, the best class, a threshold, and suppression."""
    rows = raw[0].T
    boxes = torch.cat([rows[:, :2] - rows[:, 2:4] / 2, rows[:, :2] + rows[:, 2:4] / 2], 1)
    scores, classes = rows[:, 4:].max(1)
    chosen = (scores > 0.25).nonzero()[:, 0]
    kept = chosen[torchvision.ops.nms(boxes[chosen], scores[chosen], 0.45)]
    return boxes[kept], scores[kept], classes[kept]


def raw_detections():
    places = torch.cat([640 * torch.rand(1, 2, 8400), 40 + 160 * torch.rand(1, 2, 8400)], 1)
    return (torch.cat([places, torch.sigmoid(1.5 * torch.randn(1, 80, 8400) - 6)], 1),)


def regions():
    corners = 40 * torch.rand(100, 2)
    return torch.randn(1, 128, 64, 64), torch.cat([torch.zeros(100, 1), corners, corners + 4 + 20 * torch.rand(100, 2)], 1)


def n_body(_, positions, speeds, masses):
    apart = positions[None] - positions[:, None]
    squares = (apart * apart).sum(-1, keepdim=True) + 0.01
    speeds = speeds + 0.01 * (apart * masses[None] / (squares * squares.sqrt())).sum(1)
    return positions + 0.01 * speeds, speeds


def hashed_features():
    return Calling(lambda table, ids: table((ids * 1000003 + 12345) % 50021).sum(1), nn.Embedding(50021, 16))


def lraspp():
    model = torchvision.models.get_model("lraspp_mobilenet_v3_large", weights=None, weights_backbone=None)
    return Calling(lambda m, x: m(x)["out"], model)


SMALL = dict(hidden_size=192, num_hidden_layers=6, num_attention_heads=3, intermediate_size=768)
CASES = {
    "resnet-18": vision("resnet18", False),
    "mobilenet-v3-small": vision("mobilenet_v3_small", True),
    "efficientnet-b0": vision("efficientnet_b0", False),
    "squeezenet-1.1": vision("squeezenet1_1", True),
    "densenet-121": vision("densenet121", False),
    "convnext-tiny": vision("convnext_tiny", True),
    "shufflenet-v2": vision("shufflenet_v2_x1_0", False),
    "lraspp": exported(lraspp, floats((1, 3, 320, 320)), True),
    "vit": transformer("ViTModel", "ViTConfig", floats((1, 3, 224, 224)), True, **SMALL),
    "bert": transformer("BertModel", "BertConfig", tokens(32), False, vocab_size=8000, **SMALL),
    "gpt2": transformer("GPT2LMHeadModel", "GPT2Config", tokens(24), True, vocab_size=8000, n_embd=256, n_layer=4, n_head=4, use_cache=False),
    "t5-encoder": transformer("T5EncoderModel", "T5Config", tokens(48), True, vocab_size=8000, d_model=256, d_ff=1024, num_layers=4),
    "segformer-b0": transformer("SegformerForSemanticSegmentation", "SegformerConfig", floats((1, 3, 256, 256)), False),
    "wav2vec2": transformer("Wav2Vec2Model", "Wav2Vec2Config", floats((1, 16000)), False, conv_dim=(128,) * 7, **SMALL),
    "low-light": exported(enhancer, lambda: (torch.rand(1, 3, 256, 256),), False),
    "face-detector": exported(face_detector, floats((1, 256, 256, 3)), False),
    "segmenter": exported(segmenter, floats((1, 256, 256, 3)), False),
    "upscaler": exported(upscaler, floats((1, 1, 224, 224)), True),
    "tiny-classifier": exported(dense(16, 32, 4), floats((1, 16)), False),
    "classifier": exported(dense(784, 256, 128, 10), floats((1, 784)), True),
    "lstm-tagger": exported(tagger, tokens(40), False),
    "yolo-detections": exported(lambda: Calling(detections), raw_detections, False),
    "roi-align": exported(lambda: Calling(lambda _, x, r: torchvision.ops.roi_align(x, r, 7, 1.0, 2, True)), regions, False),
    "top-300": exported(lambda: Calling(lambda _, x: (3 * x).flatten(1).topk(300)), floats((1, 300, 80)), False),
    "n-body-f64": exported(lambda: Calling(n_body), lambda: tuple(torch.rand(256, n).double() for n in (3, 3, 1)), False),
    "hashing-i64": exported(hashed_features, lambda: (torch.randint(0, 2**40, (512, 40)),), False),
}
