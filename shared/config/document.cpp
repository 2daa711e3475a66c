#include "config/document.hpp"

#include <fmt/format.h>
#include <yaml-cpp/eventhandler.h>
#include <yaml-cpp/exceptions.h>
#include <yaml-cpp/parser.h>

#include <algorithm>
#include <map>
#include <optional>
#include <sstream>
#include <utility>

#include "base/errors.hpp"
#include "config/scalars.hpp"

namespace margay::config {
namespace {

using Kind = TreeNode::Kind;

[[noreturn]] void refuse(std::string_view file, int line, std::string_view problem) {
  throw UsageError{"{}:{}: {}", file, line, problem};
}

/// yaml-cpp lets some tabs through, and takes some control characters for an escape or the file's end.
void check_characters(std::string_view yaml, std::string_view file) {
  int line = 1;
  bool in_comment = false;
  for (std::size_t at = 0; at < yaml.size(); ++at) {
    const auto byte = static_cast<unsigned char>(yaml[at]);
    if (byte == '\n') {
      ++line;
      in_comment = false;
    } else if (byte == '#') {
      in_comment = true;
    } else if (byte == '\t') {
      if (!in_comment) refuse(file, line, "found a tab; use spaces");
    } else if (yaml.substr(at, 2) == "\u00A0") {
      // It comes with text pasted from a web page, and looks like a space to all but the parser.
      if (!in_comment) refuse(file, line, "found a no-break space (U+00A0); use plain spaces");
    } else if (yaml.substr(at, 3) == "```" && (at == 0 || yaml[at - 1] == '\n')) {
      refuse(file, line, "found a Markdown fence (```); remove this line");
    } else if (byte < ' ' && yaml.substr(at, 2) != "\r\n") {
      refuse(file, line,
             fmt::format("found the control character {}; save the file as UTF-8 with LF or CRLF line ends",
                         shown(yaml.substr(at, 1))));
    }
  }
}

/// Brackets and colons are YAML's own, so `::` and `[::1]:80` are no plain values.
const char* advice_for_syntax(std::string_view yaml, int line) {
  for (int passed = 1; passed < line; ++passed) yaml.remove_prefix(yaml.find('\n') + 1);
  return yaml.substr(0, yaml.find_first_of("#\n")).find("::") != std::string_view::npos
             ? "put each IPv6 address in quotes, and check the indentation and brackets"
             : "check the indentation, colons, quotes and brackets";
}

/// Builds the tree from the parser's events. YAML::Load would accept a key twice, ignore merge keys and
/// a second document, and give no chance to stop at a limit.
class TreeBuilder final : public YAML::EventHandler {
 public:
  explicit TreeBuilder(std::string_view file) : file_{file} {}

  [[nodiscard]] const Entry& root() const { return root_; }
  /// Where the latest event began.
  [[nodiscard]] int line() const { return line_; }

  void OnDocumentStart(const YAML::Mark& mark) override {
    line_ = mark.line + 1;
    if (std::exchange(started_, true)) {
      fail("expected the end of the file, found a second document; keep one, and check the indentation");
    }
  }
  void OnDocumentEnd() override {}

  void OnNull(const YAML::Mark& mark, YAML::anchor_t anchor) override {
    open(Kind::kNothing, mark, "", anchor);
    close();
  }

  void OnScalar(const YAML::Mark& mark, const std::string& tag, YAML::anchor_t anchor,
                const std::string& text) override {
    open(Kind::kScalar, mark, tag, anchor);
    // A path or a name would end there once it reached a C function.
    if (text.find('\0') != std::string::npos)
      fail(fmt::format("{} holds a zero byte; remove it", shown(text)));
    grow({0, text.size()});
    open_.back().node.text = text;
    close();
  }

  void OnAlias(const YAML::Mark& mark, YAML::anchor_t anchor) override {
    line_ = mark.line + 1;
    const auto found = anchors_.find(anchor);
    if (found == anchors_.end()) fail("an alias stands inside the value that it refers to; move it out");
    grow(found->second.size);
    place({"", line_, found->second.node});
  }

  void OnSequenceStart(const YAML::Mark& mark, const std::string& tag, YAML::anchor_t anchor,
                       YAML::EmitterStyle::value /*style*/) override {
    open(Kind::kList, mark, tag, anchor);
  }
  void OnSequenceEnd() override { close(); }

  void OnMapStart(const YAML::Mark& mark, const std::string& tag, YAML::anchor_t anchor,
                  YAML::EmitterStyle::value /*style*/) override {
    open(Kind::kMap, mark, tag, anchor);
  }
  void OnMapEnd() override { close(); }

 private:
  struct Size {
    std::size_t nodes = 0;
    std::size_t bytes = 0;
  };

  struct Anchored {
    std::shared_ptr<const TreeNode> node;
    Size size;
  };

  struct OpenNode {
    TreeNode node;
    int line = 0;
    YAML::anchor_t anchor = YAML::NullAnchor;
    Size size_before;
    std::optional<Entry> awaiting_value;
    std::map<std::string, int> key_lines;
    std::vector<Entry> merged;
  };

  [[noreturn]] void fail(std::string_view problem) const { refuse(file_, line_, problem); }

  void grow(Size more) {
    size_ = {size_.nodes + more.nodes, size_.bytes + more.bytes};
    if (size_.nodes > kMaxExpandedNodes || size_.bytes > kMaxExpandedBytes) {
      fail(fmt::format("with its aliases expanded, the file exceeds {} keys and values or {}MiB; shorten it",
                       kMaxExpandedNodes, kMaxExpandedBytes >> 20U));
    }
  }

  void open(Kind kind, const YAML::Mark& mark, const std::string& tag, YAML::anchor_t anchor) {
    line_ = mark.line + 1;
    if (open_.size() == kMaxDepth)
      fail(fmt::format("values nest more than {} deep; flatten them", kMaxDepth));
    // To ignore a tag such as !include or !env would be to misread its value.
    if (tag.size() > 1 && !tag.starts_with("tag:yaml.org,2002:")) {
      fail(fmt::format("the tag {} is not supported; write the value itself", shown(tag)));
    }
    OpenNode& opened = open_.emplace_back();
    opened.node.kind = kind;
    opened.line = line_;
    opened.anchor = anchor;
    opened.size_before = size_;
    grow({1, 0});
  }

  void close() {
    OpenNode done = std::move(open_.back());
    open_.pop_back();
    // A map's own keys win over merged ones, and an earlier merged map over a later one.
    for (Entry& entry : done.merged) {
      if (done.key_lines.emplace(entry.key, entry.line).second)
        done.node.children.push_back(std::move(entry));
    }
    auto node = std::make_shared<const TreeNode>(std::move(done.node));
    if (done.anchor != YAML::NullAnchor) {
      anchors_[done.anchor] = {node,
                               {size_.nodes - done.size_before.nodes, size_.bytes - done.size_before.bytes}};
    }
    place({"", done.line, std::move(node)});
  }

  void place(Entry entry) {
    if (open_.empty()) {
      root_ = std::move(entry);
      return;
    }
    OpenNode& parent = open_.back();
    if (parent.node.kind == Kind::kList) {
      parent.node.children.push_back(std::move(entry));
    } else if (auto key = std::exchange(parent.awaiting_value, std::nullopt)) {
      key->node = std::move(entry.node);
      if (key->key == "<<") {
        merge(parent, *key);
      } else {
        parent.node.children.push_back(std::move(*key));
      }
    } else {
      take_key(parent, entry);
    }
  }

  void take_key(OpenNode& map, const Entry& key) const {
    if (key.node->kind != Kind::kScalar) refuse(file_, key.line, "expected a word as the key");
    const auto [first, is_new] = map.key_lines.emplace(key.node->text, key.line);
    if (!is_new) {
      refuse(file_, key.line,
             fmt::format("the key {} is given twice, first on line {}; keep one", shown(first->first),
                         first->second));
    }
    map.awaiting_value = Entry{key.node->text, key.line, nullptr};
  }

  void merge(OpenNode& map, const Entry& value) const {
    const auto sources = value.node->kind == Kind::kList ? value.node->children : std::vector{value};
    for (const Entry& source : sources) {
      if (source.node->kind != Kind::kMap) {
        refuse(file_, value.line, "expected a map or a list of maps after <<, such as <<: *defaults");
      }
      map.merged.insert(map.merged.end(), source.node->children.begin(), source.node->children.end());
    }
  }

  std::string_view file_;
  int line_ = 1;
  bool started_ = false;
  Size size_;
  std::vector<OpenNode> open_;
  std::map<YAML::anchor_t, Anchored> anchors_;
  Entry root_{"", 1, std::make_shared<const TreeNode>()};
};

}  // namespace

Entry load_document(std::string_view yaml, std::string_view file) {
  if (yaml.size() > kMaxFileBytes) {
    refuse(
        file, 1,
        fmt::format("the file is larger than {}MiB; check that it is the right one", kMaxFileBytes >> 20U));
  }
  check_characters(yaml, file);

  // yaml-cpp lets an unclosed quote swallow the rest of a file that ends in a line break, so end in a
  // comment.
  const std::string lines = fmt::format("{}{}", yaml, yaml.ends_with('\n') ? "" : "\n");
  std::istringstream stream{lines + '#'};
  TreeBuilder builder{file};
  try {
    YAML::Parser parser{stream};
    while (parser.HandleNextDocument(builder)) {
    }
  } catch (const YAML::Exception& error) {
    if (error.msg == YAML::ErrorMsg::EOF_IN_SCALAR) {
      refuse(file, builder.line(), "a quote that opens on this line or soon after is never closed; close it");
    }
    const auto last_line = static_cast<int>(std::ranges::count(lines, '\n'));
    const int line = std::clamp(error.mark.line + 1, 1, last_line);
    refuse(file, line,
           fmt::format("not valid YAML: {}; {}", shown(error.msg), advice_for_syntax(lines, line)));
  }
  return builder.root();
}

}  // namespace margay::config
