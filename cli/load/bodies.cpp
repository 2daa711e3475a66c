#include "load/bodies.hpp"

#include <random>

#include "base/errors.hpp"
#include "base/text.hpp"
#include "client/describe.hpp"
#include "client/io.hpp"
#include "tensors/samples.hpp"

namespace margay::load {
namespace {

constexpr std::size_t kMostMebibytes = 256;
constexpr std::size_t kMostRecords = 1'000'000;
/// Two of the largest bodies.
constexpr std::size_t kMostRandomBytes = 2 * client::kMaxMessage;

/// They differ, so that a check notices a reply with another request's body.
std::vector<std::string> random_bodies(const Options& options, const Plan& plan) {
  const std::size_t size = size_option("--size", options.size, 0);
  client::check_fits(plan.target, size, "--size");
  std::mt19937_64 random{plan.seed};
  const std::size_t count = std::min<std::size_t>(256, kMostRandomBytes / std::max<std::size_t>(size, 1));
  std::vector<std::string> bodies(count, std::string(size, '\0'));
  for (std::string& body : bodies) {
    for (char& byte : body) byte = static_cast<char>(random());
  }
  return bodies;
}

/// Each file whole, or cut into records if `record_size` is not 0. For a model, a NumPy file holds `tensors`.
std::vector<std::string> read_records(const std::vector<std::string>& files, std::size_t record_size,
                                      const client::Target& target, const model::Tensors& tensors) {
  client::check_fits(target, record_size, "a record");
  std::vector<std::string> records;
  std::size_t room = kMostMebibytes << 20;
  const auto make_room = [&](const std::string& file, std::size_t bytes, std::size_t count) {
    if (bytes > room || records.size() + count > kMostRecords) {
      throw UsageError{"{} passes the limit of {} MiB or {} records in all; use fewer, since they repeat",
                       in_quotes(file), kMostMebibytes, kMostRecords};
    }
    room -= bytes;
  };
  for (const std::string& file : files) {
    if (!tensors.empty() && tensors::names_numpy_file(file)) {
      if (record_size != 0)
        throw UsageError{"{} is cut into its rows, so give no record size", in_quotes(file)};
      for (std::string& body : tensors::read_bodies(file, tensors, kMostRecords)) {
        client::check_fits(target, body.size(), "a sample of " + in_quotes(file));
        make_room(file, body.size(), 1);
        records.push_back(std::move(body));
      }
      continue;
    }
    const std::string bytes = client::read_input(file, record_size == 0 ? target.max_body : room);
    const std::size_t count = record_size == 0 ? 1 : bytes.size() / record_size;
    make_room(file, bytes.size(), count);
    if (record_size == 0) {
      client::check_fits(target, bytes.size(), in_quotes(file) + ", if not cut into records,");
      records.push_back(bytes);
    } else if (count == 0 || bytes.size() % record_size != 0) {
      throw UsageError{"{} has {} bytes, which is not one or more whole records of {}", in_quotes(file),
                       bytes.size(), record_size};
    } else {
      for (std::size_t i = 0; i < count; ++i) records.push_back(bytes.substr(i * record_size, record_size));
    }
  }
  return records;
}

std::size_t record_option(std::string_view option, const std::optional<std::string>& text) {
  return text ? size_option(option, *text, 1) : 0;
}

/// With no tensors unless a file needs them.
model::Description tensors_for(const Options& options, const Plan& plan) {
  constexpr Duration kLimit = std::chrono::seconds{6};
  if (std::ranges::none_of(options.body_files, tensors::names_numpy_file) &&
      std::ranges::none_of(options.expected_files, tensors::names_numpy_file))
    return {};
  return client::find_tensors(plan.target, kLimit).value_or(model::Description{});
}

}  // namespace

Bodies::Bodies(const Options& options, const Plan& plan) : echo_{options.expect_echo} {
  const model::Description service = tensors_for(options, plan);
  requests_ = options.body_files.empty()
                  ? random_bodies(options, plan)
                  : read_records(options.body_files, record_option("--record-size", options.record_size),
                                 plan.target, service.inputs);
  client::Target any_size = plan.target;  // max_request does not bound a reply.
  any_size.max_body = any_size.body_limit();
  replies_ = read_records(options.expected_files,
                          record_option("--expect-record-size", options.expected_record_size), any_size,
                          service.outputs);
  if (replies_.size() > 1 && replies_.size() != count()) {
    throw UsageError{"--expect gives {} replies for {} bodies; give one for each, or one for all",
                     replies_.size(), count()};
  }
}

}  // namespace margay::load
