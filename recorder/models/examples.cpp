#include "recorder/models/examples.h"

#include "fusescope/recorder.h"

#include <torch/nn/modules/batchnorm.h>
#include <torch/nn/modules/conv.h>
#include <torch/nn/modules/embedding.h>
#include <torch/nn/modules/linear.h>
#include <torch/nn/modules/normalization.h>

#include <cmath>
#include <numbers>

namespace fusescope {
namespace {

namespace nn = torch::nn;

/// A module of one tensor in and one out.
struct Step : nn::Module {
    virtual at::Tensor forward(const at::Tensor& x) = 0;
};

struct Sequential : Step {
    template <class Module>
    void add(Module module) {
        register_module(std::to_string(steps.size()), module);
        steps.emplace_back([module](const at::Tensor& x) mutable { return call(module, x); });
    }

    at::Tensor forward(const at::Tensor& x) override {
        at::Tensor y = x;
        for (const auto& step : steps) {
            y = step(y);
        }
        return y;
    }

    std::vector<std::function<at::Tensor(const at::Tensor&)>> steps;
};

nn::Conv2d convolution(std::int64_t in, std::int64_t out, std::int64_t kernel, std::int64_t stride = 1) {
    return nn::Conv2d(nn::Conv2dOptions(in, out, kernel).stride(stride).padding(kernel / 2).bias(false));
}

struct BasicBlock : Step {
    BasicBlock(std::int64_t in, std::int64_t out)
        : conv1(register_module("conv1", convolution(in, out, 3, out / in))),
          bn1(register_module("bn1", nn::BatchNorm2d(out))),
          conv2(register_module("conv2", convolution(out, out, 3))),
          bn2(register_module("bn2", nn::BatchNorm2d(out))) {
        if (in != out) {
            downsample = register_module("downsample", std::make_shared<Sequential>());
            downsample->add(convolution(in, out, 1, 2));
            downsample->add(nn::BatchNorm2d(out));
        }
    }

    at::Tensor forward(const at::Tensor& x) override {
        const at::Tensor y = call(bn2, call(conv2, call(bn1, call(conv1, x)).relu()));
        return (y + (downsample ? call(downsample, x) : x)).relu();
    }

    nn::Conv2d conv1;
    nn::BatchNorm2d bn1;
    nn::Conv2d conv2;
    nn::BatchNorm2d bn2;
    std::shared_ptr<Sequential> downsample;
};

struct ResNet : Step {
    ResNet()
        : conv1(register_module("conv1", convolution(3, 64, 7, 2))),
          bn1(register_module("bn1", nn::BatchNorm2d(64))) {
        std::int64_t in = 64;
        for (const std::int64_t out : {64, 128, 256, 512}) {
            stages.push_back(
                register_module("layer" + std::to_string(stages.size() + 1), std::make_shared<Sequential>()));
            stages.back()->add(std::make_shared<BasicBlock>(std::exchange(in, out), out));
            stages.back()->add(std::make_shared<BasicBlock>(out, out));
        }
        fc = register_module("fc", nn::Linear(in, 1000));
    }

    at::Tensor forward(const at::Tensor& x) override {
        at::Tensor y = at::max_pool2d(call(bn1, call(conv1, x)).relu(), {3, 3}, {2, 2}, {1, 1});
        for (auto& stage : stages) {
            y = call(stage, y);
        }
        return call(fc, at::adaptive_avg_pool2d(y, {1, 1}).flatten(1));
    }

    nn::Conv2d conv1;
    nn::BatchNorm2d bn1;
    std::vector<std::shared_ptr<Sequential>> stages;
    nn::Linear fc{nullptr};
};

constexpr std::int64_t vocabulary = 1000;
constexpr std::int64_t width = 128;
constexpr std::int64_t heads = 4;

struct SelfAttention : Step {
    at::Tensor forward(const at::Tensor& x) override {
        const std::int64_t batch = x.size(0);
        const std::int64_t length = x.size(1);
        const auto split = [&](nn::Linear& projection) {
            return call(projection, x).view({batch, length, heads, width / heads}).transpose(1, 2);
        };
        const at::Tensor q = split(query);
        const at::Tensor k = split(key);
        const at::Tensor v = split(value);
        const at::Tensor future = at::ones({length, length}, x.options().dtype(at::kBool)).triu(1);
        const at::Tensor scores = q.matmul(k.transpose(-2, -1)) / std::sqrt(static_cast<double>(q.size(-1)));
        const at::Tensor weights =
            scores.masked_fill(future, -std::numeric_limits<double>::infinity()).softmax(-1);
        return call(out, weights.matmul(v).transpose(1, 2).reshape({batch, length, width}));
    }

    nn::Linear query = register_module("query", nn::Linear(width, width));
    nn::Linear key = register_module("key", nn::Linear(width, width));
    nn::Linear value = register_module("value", nn::Linear(width, width));
    nn::Linear out = register_module("out", nn::Linear(width, width));
};

struct FeedForward : Step {
    at::Tensor forward(const at::Tensor& x) override {
        const at::Tensor h = call(up, x);
        const at::Tensor inner = (h + h.pow(3) * 0.044715) * std::sqrt(2 / std::numbers::pi);
        const at::Tensor gate = inner.tanh() + 1;
        return call(down, h * 0.5 * gate);
    }

    nn::Linear up = register_module("up", nn::Linear(width, 4 * width));
    nn::Linear down = register_module("down", nn::Linear(4 * width, width));
};

nn::LayerNorm layerNorm() {
    return nn::LayerNorm(nn::LayerNormOptions({width}));
}

struct Block : Step {
    at::Tensor forward(const at::Tensor& x) override {
        const at::Tensor y = x + call(attention, call(norm1, x));
        return y + call(mlp, call(norm2, y));
    }

    nn::LayerNorm norm1 = register_module("norm1", layerNorm());
    std::shared_ptr<SelfAttention> attention =
        register_module("attention", std::make_shared<SelfAttention>());
    nn::LayerNorm norm2 = register_module("norm2", layerNorm());
    std::shared_ptr<FeedForward> mlp = register_module("mlp", std::make_shared<FeedForward>());
};

struct Transformer : Step {
    Transformer() {
        blocks->add(std::make_shared<Block>());
        blocks->add(std::make_shared<Block>());
    }

    at::Tensor forward(const at::Tensor& ids) override {
        const at::Tensor words = call(tokens, ids);
        const at::Tensor x = words + call(positions, at::arange(ids.size(1), ids.options()));
        return call(head, call(norm, call(blocks, x)));
    }

    nn::Embedding tokens = register_module("tokens", nn::Embedding(vocabulary, width));
    nn::Embedding positions = register_module("positions", nn::Embedding(1024, width));
    std::shared_ptr<Sequential> blocks = register_module("blocks", std::make_shared<Sequential>());
    nn::LayerNorm norm = register_module("norm", layerNorm());
    nn::Linear head = register_module("head", nn::Linear(width, vocabulary));
};

struct FakeQuantize : Step {
    at::Tensor forward(const at::Tensor& x) override {
        return at::fake_quantize_per_tensor_affine(x, 0.03125, 128, 0, 255);
    }
};

struct QuantizedNet : Step {
    at::Tensor forward(const at::Tensor& x) override {
        const at::Tensor y = call(quantize1, call(bn, call(conv1, call(quantize0, x))).relu()) * 0.5;
        return call(quantize2, call(conv2, y)) * 2.0 + 0.25;
    }

    std::shared_ptr<FakeQuantize> quantize0 = register_module("quantize0", std::make_shared<FakeQuantize>());
    nn::Conv2d conv1 = register_module("conv1", convolution(3, 16, 3));
    nn::BatchNorm2d bn = register_module("bn", nn::BatchNorm2d(16));
    std::shared_ptr<FakeQuantize> quantize1 = register_module("quantize1", std::make_shared<FakeQuantize>());
    nn::Conv2d conv2 = register_module("conv2", convolution(16, 16, 3));
    std::shared_ptr<FakeQuantize> quantize2 = register_module("quantize2", std::make_shared<FakeQuantize>());
};

Example exampleOf(const std::shared_ptr<Step>& module, std::string inputName, at::Tensor input) {
    return {module, [module](const at::Tensor& x) { return module->forward(x); }, std::move(inputName),
            std::move(input)};
}

} // namespace

Example resnetExample() {
    return exampleOf(std::make_shared<ResNet>(), "image", at::randn({1, 3, 224, 224}));
}

Example transformerExample() {
    return exampleOf(std::make_shared<Transformer>(), "ids", at::randint(vocabulary, {1, 16}, at::kLong));
}

Example qatExample() {
    return exampleOf(std::make_shared<QuantizedNet>(), "image", at::randn({1, 3, 32, 32}));
}

} // namespace fusescope
