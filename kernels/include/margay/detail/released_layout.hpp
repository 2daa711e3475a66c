#pragma once

#include "abi.hpp"

/// The sizes, places and values that released plug-ins and hosts were built with. They are checked wherever
/// a plug-in is compiled, so they also catch a compiler option that would lay the structs out otherwise.
namespace margay::detail {

static_assert(sizeof(Mailbox) == 128 && offsetof(Mailbox, order) == 0 && offsetof(Mailbox, by_flow) == 4 &&
              offsetof(Mailbox, published) == 8 && offsetof(Mailbox, done) == 16 &&
              offsetof(Mailbox, acknowledged) == 24 && offsetof(Mailbox, violated) == 28 &&
              offsetof(Mailbox, pulse) == 32);

static_assert(sizeof(WorkerSpec) == 80 && offsetof(WorkerSpec, mailbox) == 0 &&
              offsetof(WorkerSpec, region) == 8 && offsetof(WorkerSpec, requests) == 16 &&
              offsetof(WorkerSpec, replies) == 32 && offsetof(WorkerSpec, own) == 48 &&
              offsetof(WorkerSpec, own_bytes) == 56 && offsetof(WorkerSpec, on_chip_bytes) == 64 &&
              offsetof(WorkerSpec, max_batch) == 68 && offsetof(WorkerSpec, index) == 72 &&
              offsetof(WorkerSpec, naps) == 76);

static_assert(sizeof(WorkerState) == 5280 && offsetof(WorkerState, spec) == 0 &&
              offsetof(WorkerState, published) == 80 && offsetof(WorkerState, done) == 88 &&
              offsetof(WorkerState, order) == 96 && offsetof(WorkerState, by_flow) == 100 &&
              offsetof(WorkerState, served) == 104 && offsetof(WorkerState, announced) == 108 &&
              offsetof(WorkerState, request_at) == 112 && offsetof(WorkerState, reply_at) == 116 &&
              offsetof(WorkerState, polls) == 120 && offsetof(WorkerState, unsound) == 124 &&
              offsetof(WorkerState, pulse) == 128 && offsetof(WorkerState, step) == 132 &&
              offsetof(WorkerState, header) == 144 && offsetof(WorkerState, descriptors) == 160 &&
              offsetof(WorkerState, results) == 4256);

static_assert(sizeof(Barrier) == 16 && offsetof(Barrier, wait) == 0 && offsetof(Barrier, context) == 8);

static_assert(sizeof(Lane) == 32 && offsetof(Lane, index) == 0 && offsetof(Lane, lanes) == 4 &&
              offsetof(Lane, lanes_per_team) == 8 && offsetof(Lane, all) == 16 && offsetof(Lane, team) == 24);

static_assert(sizeof(Needs) == 32 && offsetof(Needs, room_bytes) == 0 &&
              offsetof(Needs, room_like_request) == 4 && offsetof(Needs, threads) == 8 &&
              offsetof(Needs, default_batch) == 12 && offsetof(Needs, own_bytes) == 16 &&
              offsetof(Needs, on_chip_bytes) == 24);

static_assert(sizeof(ArgumentQuery) == 80 && offsetof(ArgumentQuery, name) == 0 &&
              offsetof(ArgumentQuery, type) == 8 && offsetof(ArgumentQuery, required) == 12 &&
              offsetof(ArgumentQuery, least_integer) == 16 && offsetof(ArgumentQuery, most_integer) == 24 &&
              offsetof(ArgumentQuery, least_real) == 32 && offsetof(ArgumentQuery, most_real) == 40 &&
              offsetof(ArgumentQuery, found) == 48 && offsetof(ArgumentQuery, integer) == 56 &&
              offsetof(ArgumentQuery, real) == 64 && offsetof(ArgumentQuery, text) == 72);

static_assert(sizeof(TensorQuery) == 56 && offsetof(TensorQuery, file) == 0 &&
              offsetof(TensorQuery, name) == 8 && offsetof(TensorQuery, shape) == 16 &&
              offsetof(TensorQuery, rank) == 24 && offsetof(TensorQuery, integers) == 32 &&
              offsetof(TensorQuery, values) == 40 && offsetof(TensorQuery, count) == 48);

static_assert(sizeof(HostTable) == 72 && offsetof(HostTable, host) == 0 &&
              offsetof(HostTable, host_name) == 8 && offsetof(HostTable, on_gpu) == 16 &&
              offsetof(HostTable, max_body) == 20 && offsetof(HostTable, on_chip_limit) == 24 &&
              offsetof(HostTable, argument) == 32 && offsetof(HostTable, open_tensors) == 40 &&
              offsetof(HostTable, tensor) == 48 && offsetof(HostTable, allocate) == 56 &&
              offsetof(HostTable, refuse) == 64);

static_assert(sizeof(Grid) == 32 && offsetof(Grid, specs) == 0 && offsetof(Grid, workers) == 8 &&
              offsetof(Grid, threads) == 12 && offsetof(Grid, on_chip_bytes) == 16 &&
              offsetof(Grid, shares_gpu) == 20 && offsetof(Grid, stream) == 24);

static_assert(sizeof(KernelTable) == 56 && offsetof(KernelTable, ring_format) == 0 &&
              offsetof(KernelTable, name) == 8 && offsetof(KernelTable, create) == 16 &&
              offsetof(KernelTable, destroy) == 24 && offsetof(KernelTable, cpu_turn) == 32 &&
              offsetof(KernelTable, gpu_load) == 40 && offsetof(KernelTable, gpu_launch) == 48);

static_assert(sizeof(ring::Ring) == 16 && offsetof(ring::Ring, offset) == 0 &&
              offsetof(ring::Ring, bytes) == 8 && offsetof(ring::Ring, batch_cap) == 12);

static_assert(Order::kServe == Order{1} && Order::kExit == Order{2} && order_word(1, Order::kPark) == 4);
static_assert(Turn::kWorked == Turn{1} && Turn::kExited == Turn{2});
static_assert(ArgumentType::kReal == ArgumentType{1} && ArgumentType::kBoolean == ArgumentType{2} &&
              ArgumentType::kText == ArgumentType{3} && ArgumentType::kPath == ArgumentType{4});

// From version 2 on.
static_assert(offsetof(PluginInfo, version) == 0 && offsetof(PluginInfo, feature_count) == 4 &&
              offsetof(PluginInfo, features) == 8);
static_assert(offsetof(Mailbox, error_cause) == 36 && offsetof(Mailbox, asked_bytes) == 40 &&
              offsetof(Mailbox, bad_index) == 48);
static_assert(offsetof(BadIndex, view_size) == 4 && offsetof(BadIndex, index) == 8 &&
              offsetof(BadIndex, part_size) == 16);
static_assert(offsetof(Mailbox, has_envelopes) == 72 && offsetof(WorkerState, has_envelopes) == 140);
static_assert(offsetof(HostExtensions, use_envelopes) == 8 && offsetof(HostExtensions, peer) == 16 &&
              offsetof(HostExtensions, counter) == 24 && ArgumentType::kExtensions == ArgumentType{5});
static_assert(offsetof(Mailbox, slot_bytes) == 76 && offsetof(Mailbox, calls_on_chip) == 80 &&
              offsetof(Mailbox, shares_state) == 81 && offsetof(Mailbox, uses_slots) == 82 &&
              offsetof(HostExtensions, allow_express) == 32);

}  // namespace margay::detail
