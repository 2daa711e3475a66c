#include "model/description.hpp"

#include <nlohmann/json.hpp>

#include "base/errors.hpp"
#include "base/text.hpp"

namespace margay::model {
namespace {

using Json = nlohmann::ordered_json;

Json encode_tensors(const Tensors& tensors) {
  Json list = Json::array();
  for (const Tensor& tensor : tensors) {
    Json shape = Json::array();
    for (const Dimension& dimension : tensor.shape)
      shape.push_back(dimension.varies() ? Json(dimension.name) : Json(dimension.size));
    list.push_back({{"name", tensor.name}, {"type", tensor.type->name}, {"shape", shape}});
  }
  return list;
}

Dimension decode_dimension(const Json& size) {
  if (size.is_string()) return {Dimension::kVaries, size.get<std::string>()};
  if (!size.is_number_unsigned() || size.get<std::int64_t>() < 0)
    throw Error{"the service's description has a dimension that is neither a size nor a name"};
  return {size.get<std::int64_t>()};
}

Tensors decode_tensors(const Json& list) {
  Tensors tensors;
  for (const Json& entry : list) {
    Tensor& tensor = tensors.emplace_back();
    entry.at("name").get_to(tensor.name);
    const auto type = entry.at("type").get<std::string>();
    tensor.type = find_type(type);
    if (tensor.type == nullptr) {
      throw Error{"tensor {} is of the type {}, which this version does not know", in_quotes(tensor.name),
                  in_quotes(type)};
    }
    for (const Json& size : entry.at("shape")) tensor.shape.push_back(decode_dimension(size));
  }
  return tensors;
}

std::string body_size_text(const Tensors& tensors) {
  if (const std::size_t varying = count_varying(tensors); varying > 0)
    return fmt::format("begins with {} size{}", varying, varying == 1 ? "" : "s");
  const std::optional<BodyLayout> layout = lay_out(tensors, {});
  return layout ? fmt::format("has {} bytes", layout->bytes) : "is too large to send";
}

}  // namespace

std::string to_json(const Description& description) {
  Json json{{"service", description.service}, {"runner", description.runner}};
  if (!description.backend.empty()) json["backend"] = description.backend;
  if (!description.digest.empty()) json["digest"] = description.digest;
  if (description.has_tensors()) json["batched"] = description.batched;
  json["inputs"] = encode_tensors(description.inputs);
  json["outputs"] = encode_tensors(description.outputs);
  return json.dump(-1, ' ', false, Json::error_handler_t::replace);
}

Description parse_description(std::string_view json) try {
  const Json parsed = Json::parse(json);
  return {.service = parsed.at("service").get<std::string>(),
          .runner = parsed.at("runner").get<std::string>(),
          .backend = parsed.value("backend", ""),
          .digest = parsed.value("digest", ""),
          .inputs = decode_tensors(parsed.at("inputs")),
          .outputs = decode_tensors(parsed.at("outputs")),
          .batched = parsed.value("batched", false)};
} catch (const Json::exception&) {
  throw Error{"the service's answer is not a description"};
}

std::string tensor_lines(const Description& description, std::string_view indent) {
  std::string lines;
  for (const Tensor& tensor : description.inputs)
    lines += fmt::format("{}input   {}: {}\n", indent, as_word(tensor.name), type_text(tensor));
  for (const Tensor& tensor : description.outputs)
    lines += fmt::format("{}output  {}: {}\n", indent, as_word(tensor.name), type_text(tensor));
  return lines + fmt::format("{}A request's body {}, and a reply's {}.\n", indent,
                             body_size_text(description.inputs), body_size_text(description.outputs));
}

}  // namespace margay::model
