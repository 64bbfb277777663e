#include <ATen/ATen.h>

#include "base/random.h"
#include "checkpoint/checkpoint.h"
#include "checkpoint/pickle.h"
#include "support/support.h"

namespace vit::test {
namespace {

using namespace std::string_literals;
using TensorFiles = InTempFolder;

TEST_F(TensorFiles, WhatIsWrittenReadsBack) {
  const Tensor kernel = at::randn({4, 3, 2, 2}).contiguous(at::MemoryFormat::ChannelsLast);
  const TensorFile file{{{"text", "汽车"}, {"numbers", {-1, 70000, int64_t{1} << 40, 0.25}}, {"nothing", nullptr}},
                        {{"a/b.c", kernel}, {"slice", at::arange(10).slice(0, 2, 5)}, {"empty", at::empty({0})}}};
  write_torch_archive("file.pt", file);
  TensorFile read = read_tensor_file("file.pt");
  read.values.erase("a");
  EXPECT_EQ(read.values, file.values);
  ASSERT_EQ(read.tensors.size(), 3);
  for (const auto& [name, tensor] : file.tensors) EXPECT_TRUE(read.tensors[name].equal(tensor)) << name;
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

TEST(Pickles, NothingButTensorsAndContainersIsAccepted) {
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
          ASSERT_LE(tensor.clone().nbytes(), whole.size());
      } catch (const Error&) {
        ++refused;
      }
    }
    EXPECT_GT(refused, 100) << name;
  }
}

}  // namespace
}  // namespace vit::test
