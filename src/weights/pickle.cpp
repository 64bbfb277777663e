#include "weights/pickle.h"

#include <bit>
#include <deque>
#include <unordered_map>

#include "base/error.h"

namespace vit {
namespace {

constexpr size_t kMaxNodes = 4'000'000;
constexpr int kMaxDepth = 32;
/// Shared references let a small pickle describe a huge tree.
constexpr int64_t kMaxExpandedBytes = int64_t{1} << 28;

struct Node {
  enum class Kind : uint8_t { scalar, sequence, dict, global, storage, tensor, object };
  Kind kind = Kind::scalar;
  Json value;                // A scalar, or the name of a global or of an object's maker.
  std::vector<Node*> items;  // A dict alternates keys and values. Storages and tensors keep their arguments.
};
using Kind = Node::Kind;

[[noreturn]] void damaged() { fail("its pickle is damaged"); }

const Node& item(const Node& node, size_t index, Kind kind) {
  if (index >= node.items.size() || node.items[index]->kind != kind) damaged();
  return *node.items[index];
}

std::string text_of(const Node& node) {
  if (!node.value.is_string()) damaged();
  return node.value.get<std::string>();
}

int64_t count_of(const Node& node) {
  if (!node.value.is_number_integer() || node.value.get<int64_t>() < 0) damaged();
  return node.value.get<int64_t>();
}

/// The stack machine of Python's pickletools, protocols 2 to 5, over nodes in an arena.
class Machine {
 public:
  explicit Machine(std::string_view bytes) : rest_(bytes) {}

  const Node& run() {
    for (char code = take(1)[0]; code != '.'; code = take(1)[0]) {
      if (!scalar(code) && !container(code) && !object(code) && !bookkeeping(code)) {
        fail("it holds something other than tensors and plain containers (pickle opcode {:#04x})",
             static_cast<uint8_t>(code));
      }
    }
    return *pop();
  }

 private:
  bool scalar(char code) {
    switch (code) {
      case 'N':
        return push(Kind::scalar, nullptr);
      case '\x88':
        return push(Kind::scalar, true);
      case '\x89':
        return push(Kind::scalar, false);
      case 'K':
        return push(Kind::scalar, little_endian(1));
      case 'M':
        return push(Kind::scalar, little_endian(2));
      case 'J':
        return push(Kind::scalar, signed_integer(4));
      case '\x8a':
        return push(Kind::scalar, signed_integer(little_endian(1)));
      case 'G':
        return push(Kind::scalar, std::bit_cast<double>(__builtin_bswap64(little_endian(8))));
      case '\x8c':
        return push(Kind::scalar, take(little_endian(1)));
      case 'X':
        return push(Kind::scalar, take(little_endian(4)));
      case 'C':
        return skip_bytes(1);
      case 'B':
        return skip_bytes(4);
      case '\x8e':
      case '\x96':
        return skip_bytes(8);
      default:
        return false;
    }
  }

  bool container(char code) {
    switch (code) {
      case '}':
        return push(Kind::dict);
      case ']':
      case ')':
      case '\x8f':  // A set.
        return push(Kind::sequence);
      case 't':
      case '\x91':
        return push(Kind::sequence, {}, pop_to_mark());
      case '\x85':
        return push(Kind::sequence, {}, pop(1));
      case '\x86':
        return push(Kind::sequence, {}, pop(2));
      case '\x87':
        return push(Kind::sequence, {}, pop(3));
      case 'a':
        return extend(Kind::sequence, pop(1));
      case 'e':
      case '\x90':
        return extend(Kind::sequence, pop_to_mark());
      case 's':
        return extend(Kind::dict, pop(2));
      case 'u':
        return extend(Kind::dict, pop_to_mark());
      default:
        return false;
    }
  }

  bool object(char code) {
    if (code == 'c') {
      const std::string module = line();
      return push(Kind::global, module + "." + line());
    }
    if (code == '\x93') {
      const auto names = pop(2);
      return push(Kind::global, text_of(*names[0]) + "." + text_of(*names[1]));
    }
    if (code == 'Q') return push(Kind::storage, {}, pop(1));
    if (code == 'b') return pop() != nullptr;  // An object's state, such as a state_dict's _metadata.
    if (code == '\x81' || code == '\x92') return pass_over(*pop(code == '\x81' ? 2 : 3)[0]);
    if (code != 'R') return false;

    const auto call = pop(2);
    if (call[1]->kind != Kind::sequence) damaged();
    const std::string name = text_of(*call[0]);
    if (call[0]->kind != Kind::global) return pass_over(*call[0]);
    if (name == "collections.OrderedDict") return push(Kind::dict);
    if (name == "torch._utils._rebuild_tensor_v2") return push(Kind::tensor, {}, {call[1]});
    if (name.starts_with("torch._utils._rebuild_parameter"))
      return push(Kind::tensor, {}, item(*call[1], 0, Kind::tensor).items);
    return pass_over(*call[0]);
  }

  /// Any other object is never built. A node that holds nothing stands in for it.
  bool pass_over(const Node& maker) {
    constexpr size_t kLongestName = 80;
    if (!maker.value.is_string()) damaged();
    return push(Kind::object, maker.value.get_ref<const std::string&>().substr(0, kLongestName));
  }

  bool skip_bytes(size_t width_of_length) {
    take(little_endian(width_of_length));
    return push(Kind::scalar);
  }

  bool bookkeeping(char code) {
    switch (code) {
      case '\x80':
        return !take(1).empty();  // The protocol.
      case '\x95':
        return !take(8).empty();  // A frame's length.
      case '(':
        marks_.push_back(stack_.size());
        return true;
      case 'q':
        return remember(little_endian(1));
      case 'r':
        return remember(little_endian(4));
      case '\x94':
        return remember(memo_.size());
      case 'h':
        return recall(little_endian(1));
      case 'j':
        return recall(little_endian(4));
      default:
        return false;
    }
  }

  bool push(Kind kind, Json value = {}, std::vector<Node*> items = {}) {
    if (nodes_.size() >= kMaxNodes) fail("its pickle has more than {} items", kMaxNodes);
    stack_.push_back(&nodes_.emplace_back(kind, std::move(value), std::move(items)));
    return true;
  }

  bool extend(Kind kind, const std::vector<Node*>& items) {
    if (!stack_.empty() && stack_.back()->kind == Kind::object) return true;
    if (stack_.empty() || stack_.back()->kind != kind || (kind == Kind::dict && items.size() % 2 != 0)) damaged();
    stack_.back()->items.insert(stack_.back()->items.end(), items.begin(), items.end());
    return true;
  }

  bool remember(uint64_t slot) {
    if (stack_.empty()) damaged();
    memo_[slot] = stack_.back();
    return true;
  }

  bool recall(uint64_t slot) {
    if (!memo_.contains(slot)) damaged();
    stack_.push_back(memo_[slot]);
    return true;
  }

  Node* pop() { return pop(1)[0]; }

  std::vector<Node*> pop(size_t count) {
    if (count > stack_.size()) damaged();
    const std::vector<Node*> items(stack_.end() - static_cast<ptrdiff_t>(count), stack_.end());
    stack_.resize(stack_.size() - count);
    return items;
  }

  std::vector<Node*> pop_to_mark() {
    if (marks_.empty() || marks_.back() > stack_.size()) damaged();
    const size_t count = stack_.size() - marks_.back();
    marks_.pop_back();
    return pop(count);
  }

  std::string_view take(size_t count) {
    if (count > rest_.size()) damaged();
    const std::string_view bytes = rest_.substr(0, count);
    rest_.remove_prefix(count);
    return bytes;
  }

  std::string line() {
    std::string text(take(rest_.find('\n')));
    take(1);
    return text;
  }

  uint64_t little_endian(size_t count) {
    uint64_t value = 0;
    take(count).copy(reinterpret_cast<char*>(&value), sizeof(value));
    return value;
  }

  /// Of a wider integer, such as a seed, only the low 64 bits are kept.
  int64_t signed_integer(size_t count) {
    const size_t spare = count == 0 || count >= 8 ? 0 : 64 - 8 * count;
    return static_cast<int64_t>(little_endian(count) << spare) >> spare;
  }

  std::string_view rest_;
  std::deque<Node> nodes_;
  std::vector<Node*> stack_;
  std::vector<size_t> marks_;
  std::unordered_map<uint64_t, Node*> memo_;
};

/// _rebuild_tensor_v2(storage, offset, sizes, strides, ...), where a storage is ("storage", type, key, ...).
TensorRecord record_of(const Node& tensor) {
  constexpr size_t kMaxDimensions = 8;
  const Node& arguments = item(tensor, 0, Kind::sequence);
  const Node& storage = item(item(arguments, 0, Kind::storage), 0, Kind::sequence);
  const Node& sizes = item(arguments, 2, Kind::sequence);
  const Node& strides = item(arguments, 3, Kind::sequence);
  if (sizes.items.size() != strides.items.size() || sizes.items.size() > kMaxDimensions) damaged();
  const std::string type = text_of(item(storage, 1, Kind::global));
  if (!type.starts_with("torch.")) damaged();
  TensorRecord record{type.substr(sizeof("torch")), text_of(item(storage, 2, Kind::scalar)),
                      count_of(item(arguments, 1, Kind::scalar))};
  for (const Node* size : sizes.items) record.sizes.push_back(count_of(*size));
  for (const Node* stride : strides.items) record.strides.push_back(count_of(*stride));
  return record;
}

class Flattener {
 public:
  Pickled run(const Node& root) {
    result_.values = convert(root, "", 0);
    if (result_.tensors.empty() && !first_object_.empty())
      fail("it holds a Python object ({}), which could run code; save the model's state_dict() instead", first_object_);
    return std::move(result_);
  }

 private:
  void spend(size_t bytes) {
    budget_ -= static_cast<int64_t>(bytes);
    if (budget_ < 0) fail("its pickle expands to more than {} MiB", kMaxExpandedBytes >> 20);
  }

  Json convert(const Node& node, const std::string& path, int depth) {
    if (depth > kMaxDepth) fail("its pickle is nested more than {} deep", kMaxDepth);
    spend(64 + path.size() + (node.value.is_string() ? node.value.get_ref<const std::string&>().size() : 0));
    if (node.kind == Kind::tensor) {
      const TensorRecord& record = result_.tensors[path] = record_of(node);
      spend(256 + record.storage_key.size() + record.storage_type.size());
    }
    if (node.kind == Kind::object && first_object_.empty()) first_object_ = text_of(node);
    if (node.kind != Kind::sequence && node.kind != Kind::dict) return node.kind == Kind::scalar ? node.value : Json();

    const std::string prefix = path.empty() ? "" : path + "/";
    Json items = node.kind == Kind::dict ? Json::object() : Json::array();
    for (size_t i = 0; i < node.items.size(); ++i) {
      if (node.kind == Kind::sequence) {
        items.push_back(convert(*node.items[i], prefix + std::to_string(i), depth + 1));
        continue;
      }
      const Json& key = node.items[i]->value;
      const std::string name = key.is_string() ? key.get<std::string>() : key.dump();
      const Node& value = *node.items[++i];
      Json converted = convert(value, prefix + name, depth + 1);
      if (value.kind == Kind::tensor) continue;
      spend(items.size());  // An ordered object searches its keys one by one.
      items[name] = std::move(converted);
    }
    return items;
  }

  Pickled result_;
  std::string first_object_;
  int64_t budget_ = kMaxExpandedBytes;
};

}  // namespace

Pickled read_pickle(std::string_view bytes) { return Flattener().run(Machine(bytes).run()); }

}  // namespace vit
