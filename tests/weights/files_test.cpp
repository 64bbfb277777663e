#include <ATen/ATen.h>

#include "base/random.h"
#include "support/support.h"
#include "support/tensors.h"
#include "train/checkpoint_writer.h"
#include "weights/pickle.h"
#include "weights/positions.h"
#include "weights/stored_tensor.h"

namespace vit::test {
namespace {

using namespace std::string_literals;
using TensorFiles = InTempFolder;

TEST_F(TensorFiles, WhatIsWrittenReadsBack) {
  const Tensor kernel = at::randn({4, 3, 2, 2}).contiguous(at::MemoryFormat::ChannelsLast);
  const TensorFile file{
      {{"text", "汽车"}, {"numbers", {-1, 70000, int64_t{1} << 40, 0.25}}, {"nothing", nullptr}},
      arrays_of({{"a/b.c", kernel}, {"slice", at::arange(10).slice(0, 2, 5)}, {"empty", at::empty({0})}})};
  write_torch_archive("file.pt", file);
  TensorFile read = read_tensor_file("file.pt");
  read.values.erase("a");
  EXPECT_EQ(read.values, file.values);
  ASSERT_EQ(read.tensors.size(), 3);
  for (const auto& [name, tensor] : file.tensors)
    EXPECT_TRUE(tensor_of(read.tensors[name]).equal(tensor_of(tensor))) << name;
}

TEST_F(TensorFiles, ANewerFormatIsRefusedAsSuch) {
  write_torch_archive("new.pt", {{{"format", "vit"}, {"format_version", kFormatVersion + 1}}});
  EXPECT_THAT(message_of([] { load_checkpoint("new.pt"); }), HasSubstr("from a newer vit"));
}

std::string safetensors_of(const std::string& header, size_t data_bytes) {
  const uint64_t length = header.size();
  return std::string(reinterpret_cast<const char*>(&length), 8) + header + std::string(data_bytes, '\0');
}

TEST_F(TensorFiles, SafetensorsMustTileTheirData) {
  const auto refusal = [](const std::string& second, size_t bytes) {
    put("f",
        safetensors_of(R"({"a":{"dtype":"F32","shape":[2],"data_offsets":[0,8]},"b":{"dtype":"F16",)" + second + "}}",
                       bytes));
    return message_of([] { read_tensor_file("f"); });
  };
  EXPECT_THAT(refusal(R"("shape":[2],"data_offsets":[8,12])", 12), HasSubstr("nothing was thrown"));
  EXPECT_THAT(refusal(R"("shape":[2],"data_offsets":[8,12])", 11), HasSubstr("cut off"));
  EXPECT_THAT(refusal(R"("shape":[2],"data_offsets":[4,8])", 8), HasSubstr("overlap"));
  EXPECT_THAT(refusal(R"("shape":[2000],"data_offsets":[8,12])", 12), HasSubstr("damaged"));
}

TEST(StoredTensors, AreWidenedAndFollowTheirStridesWithinTheStorage) {
  const Tensor values = at::arange(12, at::kFloat) - 3;
  for (const auto& [name, type] :
       {std::pair{"F32", at::kFloat}, {"HalfStorage", at::kHalf}, {"BF16", at::kBFloat16}, {"F64", at::kDouble}}) {
    const Tensor stored = values.to(type);
    const std::string_view bytes(static_cast<const char*>(stored.const_data_ptr()), stored.nbytes());
    TensorReader reader(nullptr, bytes.size());
    EXPECT_TRUE(tensor_of(reader.read({name, bytes, {3, 4}})).equal(values.view({3, 4}))) << name;
    EXPECT_TRUE(tensor_of(reader.read({name, bytes, {2, 3}, {1, 4}, 2})).equal(values.as_strided({2, 3}, {1, 4}, 2)));
    EXPECT_THAT(message_of([&] { reader.read({name, bytes, {2, 3}, {1, 4}, 3}); }), HasSubstr("damaged"));
    EXPECT_THAT(message_of([&] { reader.read({name, bytes, {3}, {int64_t{1} << 62}}); }), HasSubstr("damaged"));
    EXPECT_THAT(message_of([&] { reader.read({name, bytes, {1000, 1000}, {0, 0}}); }), HasSubstr("damaged"));
  }
}

TEST(Positions, AreResizedAsPyTorchResizesThem) {
  const Tensor grid = at::randn({1, 6, 7, 7});
  for (const int64_t side : {1, 4, 11}) {
    const std::array size{side, side};
    for (const auto& [method, expected] :
         {std::pair{PositionResize::antialiased, at::_upsample_bicubic2d_aa(grid, size, false)},
          {PositionResize::plain, at::upsample_bicubic2d(grid, size, false)},
          {PositionResize::corners, at::upsample_bicubic2d(grid, size, true)}}) {
      const ModelSettings settings{
          .image_size = side, .patch_size = 1, .class_token = false, .position_resize = method};
      const Arrays resized = with_fitted_positions({{"pos_embed", array_of(grid.flatten(2).mT())}}, settings);
      EXPECT_TRUE(close(tensor_of(resized.at("pos_embed")), expected.flatten(2).mT(), 1e-5)) << side;
    }
  }
}

TEST(Pickles, CodeAndBombsAreRefused) {
  EXPECT_THAT(message_of([] {
                read_pickle(
                    "\x80\x02"
                    "cposix\ngetpid\n)R.");
              }),
              HasSubstr("posix.getpid"));
  EXPECT_THAT(message_of([] { read_pickle("\x80\x02]q\0h\0a."s); }), HasSubstr("nested"));
  std::string doubling = "\x80\x02Nq\0"s;
  for (int level = 0; level < 30; ++level) doubling += "h\0\x86q\0"s;
  EXPECT_THAT(message_of([&] { read_pickle(doubling + "."); }), HasSubstr("expands"));
}

TEST_F(TensorFiles, RandomDamageGivesAnErrorOrReadableTensors) {
  for (const auto* name : {"tutorial.pth", "hf_vit/model.safetensors"}) {
    const std::string whole = read_file(source_file("tests/golden/families") / name);
    Random random(7);
    int refused = 0;
    for (int trial = 0; trial < 400; ++trial) {
      std::string bytes = whole;
      bytes[random.below(3000)] = static_cast<char>(random.bits());  // The pickle, or the header.
      put("damaged", bytes);
      try {
        for (const auto& [key, tensor] : read_tensor_file("damaged").tensors)
          ASSERT_LE(tensor.clone().bytes().size(), whole.size());
      } catch (const Error&) {
        ++refused;
      }
    }
    EXPECT_GT(refused, 100) << name;
  }
}

}  // namespace
}  // namespace vit::test
