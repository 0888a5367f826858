// What programs compiled against a release rely on. Add lines as the API grows. The only change allowed to an existing
// one is the size of a struct that starts with `size`. check_symbols.sh reads the functions' names from here.
#pragma once

#include <orderengine/orderengine.h>

#include <type_traits>

// NOLINTBEGIN(bugprone-macro-parentheses): the arguments are types and names
#define FUNCTION(name, ...) static_assert(std::is_same_v<decltype(name), __VA_ARGS__>)
#define STRUCT(name, bytes) static_assert(sizeof(name) == (bytes))
#define FIELD(owner, offset, type, name) \
  static_assert(offsetof(owner, name) == (offset) && std::is_same_v<decltype(owner::name), type>)
// NOLINTEND(bugprone-macro-parentheses)

static_assert(std::is_same_v<oe_status, int32_t> && std::is_same_v<oe_type, int32_t> &&
              std::is_same_v<oe_memory, int32_t>);
static_assert(std::is_same_v<oe_progress_callback, int32_t (*)(void*, double)>);

FUNCTION(oe_last_error, const char*());
FUNCTION(oe_take_warning, const char*());
FUNCTION(oe_version, const char*());
FUNCTION(oe_arithmetic_version, int32_t());
FUNCTION(oe_has_nvtx, int32_t());
FUNCTION(oe_range_begin, oe_status(int32_t, int64_t));
FUNCTION(oe_range_end, void());
FUNCTION(oe_default_threads, int32_t());
FUNCTION(oe_instruction_set, const char*(int32_t));
FUNCTION(oe_memory_check, oe_status(double, const char*));
FUNCTION(oe_vector, oe_array(const void*, oe_type, int64_t));
FUNCTION(oe_matrix, oe_array(const void*, oe_type, int64_t, int64_t));
FUNCTION(oe_cuda_allocate, oe_status(int32_t, size_t, void**));
FUNCTION(oe_cuda_free, void(int32_t, void*));
FUNCTION(oe_cuda_copy, oe_status(int32_t, void*, const void*, size_t));
FUNCTION(oe_cuda_take_rows, oe_status(const oe_array*, const int64_t*, int64_t, float*));
FUNCTION(oe_execution_check, oe_status(const oe_execution*, oe_report*));
FUNCTION(oe_net_create, oe_status(const oe_net_options*, oe_net**));
FUNCTION(oe_orders_window_on_gpu,
         oe_status(const oe_orders*, int64_t, int64_t, int64_t, int64_t, int64_t, const oe_execution*, int64_t*));
FUNCTION(oe_net_operations, int64_t(const oe_net*));
FUNCTION(oe_net_operation, oe_status(const oe_net*, int64_t, int64_t, oe_operation*));
FUNCTION(oe_net_create_from_layers, oe_status(const oe_layer*, int64_t, const char*, oe_net**));
FUNCTION(oe_net_describe, oe_status(const oe_net*, oe_net_shape*));
FUNCTION(oe_net_tensor, oe_status(const oe_net*, int64_t, oe_tensor*));
FUNCTION(oe_net_init_by, oe_status(const oe_net*, const char*, const uint64_t*, int64_t, const oe_execution*, float*));
FUNCTION(oe_net_destroy, void(oe_net*));
FUNCTION(oe_net_params, int64_t(const oe_net*));
FUNCTION(oe_net_init, oe_status(const oe_net*, const uint64_t*, int64_t, const oe_execution*, float*));
FUNCTION(oe_dataset_create, oe_status(const oe_array*, const oe_array*, oe_dataset**));
FUNCTION(oe_dataset_destroy, void(oe_dataset*));
FUNCTION(oe_orders_create, oe_status(const oe_order_part*, int64_t, oe_orders**));
FUNCTION(oe_orders_destroy, void(oe_orders*));
FUNCTION(oe_orders_runs, int64_t(const oe_orders*));
FUNCTION(oe_orders_steps, oe_status(const oe_orders*, int64_t, int64_t*));
FUNCTION(oe_orders_expand, oe_status(const oe_orders*, int64_t, const oe_execution*, int64_t*));
FUNCTION(oe_orders_window,
         oe_status(const oe_orders*, int64_t, int64_t, int64_t, int64_t, int64_t, const oe_execution*, int64_t*));
FUNCTION(oe_optimizer_check, oe_status(const oe_optimizer*));
FUNCTION(oe_state_save, oe_status(const oe_state*, const char*));
FUNCTION(oe_state_load, oe_status(const char*, oe_state**));
FUNCTION(oe_state_destroy, void(oe_state*));
FUNCTION(oe_train_check, oe_status(const oe_train_options*, oe_train_shape*));
FUNCTION(oe_train, oe_status(const oe_train_options*, const oe_execution*, oe_train_outputs*));
FUNCTION(oe_influence, oe_status(const oe_influence_options*, const oe_execution*, oe_influence_outputs*));
FUNCTION(oe_has_accuracy, oe_status(const oe_net*, const oe_dataset*, int32_t*));
FUNCTION(oe_query_check, oe_status(const oe_net*, const oe_array*, const oe_dataset*, int32_t));
FUNCTION(oe_evaluate,
         oe_status(const oe_net*, const oe_array*, const oe_dataset*, const oe_execution*, double*, double*));
FUNCTION(oe_predict, oe_status(const oe_net*, const oe_array*, const oe_dataset*, const oe_execution*, void*));
FUNCTION(oe_gradient, oe_status(const oe_net*, const oe_array*, const oe_dataset*, const oe_execution*, void*));
FUNCTION(oe_hvp,
         oe_status(const oe_net*, const oe_array*, const oe_dataset*, const oe_array*, const oe_execution*, void*));
FUNCTION(oe_norms, oe_status(const oe_array*, double*));
FUNCTION(oe_ensemble_create, oe_status(const oe_ensemble_options*, const oe_execution*, oe_ensemble**));
FUNCTION(oe_ensemble_destroy, void(oe_ensemble*));
FUNCTION(oe_ensemble_describe, oe_status(const oe_ensemble*, oe_train_shape*, oe_report*));
FUNCTION(oe_ensemble_step, oe_status(oe_ensemble*, const oe_batch*, double*));
FUNCTION(oe_ensemble_predict, oe_status(oe_ensemble*, const oe_array*, int32_t, void*));
FUNCTION(oe_ensemble_read, oe_status(oe_ensemble*, oe_train_outputs*));
FUNCTION(oe_ensemble_state, oe_status(oe_ensemble*, oe_state**));
FUNCTION(oe_ensemble_set_optimizer, oe_status(oe_ensemble*, const oe_optimizer*));
FUNCTION(oe_ensemble_reset, oe_status(oe_ensemble*, const int64_t*, int64_t));
FUNCTION(oe_ensemble_overwrite, oe_status(oe_ensemble*, const int64_t*, int64_t, const oe_array*, const oe_state*));
FUNCTION(oe_ensemble_clone, oe_status(oe_ensemble*, const int64_t*, const int64_t*, int64_t));
FUNCTION(oe_ensemble_record, oe_status(oe_ensemble*, const double*, oe_values, oe_values));
FUNCTION(oe_optimizer_kind, int32_t(const char*));
FUNCTION(oe_optimizer_name, const char*(int32_t));
FUNCTION(oe_schedule_factors, oe_status(const oe_optimizer*, int64_t, int64_t, double*));
FUNCTION(oe_orders_non_empty_steps, oe_status(const oe_orders*, int64_t, int64_t*));
FUNCTION(oe_evaluate_each, oe_status(const oe_net*, const oe_array*, const oe_dataset*, const oe_execution*, double*));

STRUCT(oe_array, 48);
FIELD(oe_array, 0, const void*, data);
FIELD(oe_array, 8, oe_type, type);
FIELD(oe_array, 12, int32_t, ndim);
FIELD(oe_array, 16, int64_t, rows);
FIELD(oe_array, 24, int64_t, columns);
FIELD(oe_array, 32, int64_t, row_stride);
FIELD(oe_array, 40, oe_memory, memory);
FIELD(oe_array, 44, int32_t, device);

STRUCT(oe_execution, 72);
FIELD(oe_execution, 0, size_t, size);
FIELD(oe_execution, 8, const char*, backend);
FIELD(oe_execution, 16, const char*, isa);
FIELD(oe_execution, 24, const char*, kernel);
FIELD(oe_execution, 32, int32_t, threads);
FIELD(oe_execution, 40, oe_progress_callback, progress);
FIELD(oe_execution, 48, void*, progress_context);
FIELD(oe_execution, 56, int32_t, device);
FIELD(oe_execution, 64, void*, stream);

STRUCT(oe_report, 32);
FIELD(oe_report, 0, const char*, backend);
FIELD(oe_report, 8, const char*, isa);
FIELD(oe_report, 16, const char*, kernel);
FIELD(oe_report, 24, int32_t, threads);
FIELD(oe_report, 28, int32_t, device);

STRUCT(oe_net_options, 64);
FIELD(oe_net_options, 0, size_t, size);
FIELD(oe_net_options, 8, const int64_t*, widths);
FIELD(oe_net_options, 16, int64_t, width_count);
FIELD(oe_net_options, 24, const char*, activation);
FIELD(oe_net_options, 32, const char*, loss);
FIELD(oe_net_options, 40, int32_t, bias);
FIELD(oe_net_options, 48, int64_t, vocabulary);
FIELD(oe_net_options, 56, int64_t, embedding_dim);

STRUCT(oe_order_part, 344);
FIELD(oe_order_part, 0, size_t, size);
FIELD(oe_order_part, 8, int32_t, kind);
FIELD(oe_order_part, 16, oe_array, indices);
FIELD(oe_order_part, 64, const int64_t*, book_sizes);
FIELD(oe_order_part, 72, int64_t, book_count);
FIELD(oe_order_part, 80, oe_array, sequence);
FIELD(oe_order_part, 128, oe_array, padded_as);
FIELD(oe_order_part, 176, int64_t, block_length);
FIELD(oe_order_part, 184, int64_t, epochs);
FIELD(oe_order_part, 192, int64_t, first_epoch);
FIELD(oe_order_part, 200, int32_t, shuffle);
FIELD(oe_order_part, 208, int64_t, draws);
FIELD(oe_order_part, 216, const uint64_t*, seeds);
FIELD(oe_order_part, 224, int64_t, seed_count);
FIELD(oe_order_part, 232, oe_array, left_out);
FIELD(oe_order_part, 280, oe_array, left_out_ranks);
FIELD(oe_order_part, 328, const uint64_t*, rank_seeds);
FIELD(oe_order_part, 336, int64_t, rank_seed_count);

STRUCT(oe_values, 16);
FIELD(oe_values, 0, const double*, data);
FIELD(oe_values, 8, int64_t, count);

STRUCT(oe_optimizer, 232);
FIELD(oe_optimizer, 0, size_t, size);
FIELD(oe_optimizer, 8, int32_t, kind);
FIELD(oe_optimizer, 12, int32_t, nesterov);
FIELD(oe_optimizer, 16, oe_values, lr);
FIELD(oe_optimizer, 32, oe_values, momentum);
FIELD(oe_optimizer, 48, oe_values, beta1);
FIELD(oe_optimizer, 64, oe_values, beta2);
FIELD(oe_optimizer, 80, oe_values, eps);
FIELD(oe_optimizer, 96, oe_values, weight_decay);
FIELD(oe_optimizer, 112, oe_array, schedule);
FIELD(oe_optimizer, 160, oe_settings, settings);
FIELD(oe_optimizer, 176, oe_settings, lr_scale);
FIELD(oe_optimizer, 192, oe_settings, decay_scale);
FIELD(oe_optimizer, 208, const char*, schedule_shape);
FIELD(oe_optimizer, 216, oe_settings, schedule_settings);

STRUCT(oe_state, 280);
FIELD(oe_state, 0, size_t, size);
FIELD(oe_state, 8, int32_t, family);
FIELD(oe_state, 12, int32_t, arithmetic_version);
FIELD(oe_state, 16, oe_array, weights);
FIELD(oe_state, 64, oe_array, first_moment);
FIELD(oe_state, 112, oe_array, second_moment);
FIELD(oe_state, 160, const int64_t*, steps_taken);
FIELD(oe_state, 168, const int64_t*, diverged_at);
FIELD(oe_state, 176, oe_array, third_moment);
FIELD(oe_state, 224, const oe_watch*, watch);
FIELD(oe_state, 232, oe_array, best_weights);

STRUCT(oe_train_options, 296);
FIELD(oe_train_options, 0, size_t, size);
FIELD(oe_train_options, 8, const oe_net*, net);
FIELD(oe_train_options, 16, const oe_dataset*, data);
FIELD(oe_train_options, 24, const oe_orders*, orders);
FIELD(oe_train_options, 32, const oe_optimizer*, optimizer);
FIELD(oe_train_options, 40, int64_t, batch_size);
FIELD(oe_train_options, 48, int64_t, start_step);
FIELD(oe_train_options, 56, int64_t, stop_step);
FIELD(oe_train_options, 64, oe_array, init);
FIELD(oe_train_options, 112, const oe_state*, state);
FIELD(oe_train_options, 120, const int64_t*, record_steps);
FIELD(oe_train_options, 128, int64_t, record_count);
FIELD(oe_train_options, 136, const int64_t*, snapshot_steps);
FIELD(oe_train_options, 144, int64_t, snapshot_count);
FIELD(oe_train_options, 152, const oe_dataset*, held_out);
FIELD(oe_train_options, 160, const uint64_t*, dropout_seeds);
FIELD(oe_train_options, 168, int64_t, dropout_seed_count);
FIELD(oe_train_options, 176, const oe_dataset* const*, held_out_sets);
FIELD(oe_train_options, 184, int64_t, held_out_set_count);
FIELD(oe_train_options, 192, oe_values, label_smoothing);
FIELD(oe_train_options, 208, oe_array, example_weights);
FIELD(oe_train_options, 256, oe_values, patience);
FIELD(oe_train_options, 272, oe_values, stop_at_loss);
FIELD(oe_train_options, 288, int64_t, unjudged_records);

STRUCT(oe_timings, 56);
FIELD(oe_timings, 0, double, validation);
FIELD(oe_timings, 8, double, packing);
FIELD(oe_timings, 16, double, training);
FIELD(oe_timings, 24, double, evaluation);
FIELD(oe_timings, 32, double, copies);
FIELD(oe_timings, 40, double, total);
FIELD(oe_timings, 48, double, operations);

STRUCT(oe_train_outputs, 200);
FIELD(oe_train_outputs, 0, size_t, size);
FIELD(oe_train_outputs, 8, void*, weights);
FIELD(oe_train_outputs, 16, void*, deltas);
FIELD(oe_train_outputs, 24, void*, first_moment);
FIELD(oe_train_outputs, 32, void*, second_moment);
FIELD(oe_train_outputs, 40, int64_t*, steps_taken);
FIELD(oe_train_outputs, 48, int64_t*, diverged_at);
FIELD(oe_train_outputs, 56, double*, loss);
FIELD(oe_train_outputs, 64, double*, held_out_loss);
FIELD(oe_train_outputs, 72, double*, held_out_accuracy);
FIELD(oe_train_outputs, 80, void*, snapshots);
FIELD(oe_train_outputs, 88, oe_report, report);
FIELD(oe_train_outputs, 120, oe_timings, timings);
FIELD(oe_train_outputs, 176, void*, third_moment);
FIELD(oe_train_outputs, 184, oe_watch*, watch);
FIELD(oe_train_outputs, 192, void*, best_weights);

STRUCT(oe_train_shape, 24);
FIELD(oe_train_shape, 0, int64_t, runs);
FIELD(oe_train_shape, 8, int32_t, moments);
FIELD(oe_train_shape, 12, int32_t, has_held_out_accuracy);
FIELD(oe_train_shape, 16, int64_t, batch_size);

STRUCT(oe_ensemble_options, 112);
FIELD(oe_ensemble_options, 0, size_t, size);
FIELD(oe_ensemble_options, 8, const oe_net*, net);
FIELD(oe_ensemble_options, 16, const oe_optimizer*, optimizer);
FIELD(oe_ensemble_options, 24, int64_t, batch_size);
FIELD(oe_ensemble_options, 32, int64_t, runs);
FIELD(oe_ensemble_options, 40, oe_array, init);
FIELD(oe_ensemble_options, 88, const oe_state*, state);
FIELD(oe_ensemble_options, 96, const uint64_t*, dropout_seeds);
FIELD(oe_ensemble_options, 104, int64_t, dropout_seed_count);

STRUCT(oe_operation, 136);
FIELD(oe_operation, 0, size_t, size);
FIELD(oe_operation, 8, const char*, kind);
FIELD(oe_operation, 16, int64_t, layer);
FIELD(oe_operation, 24, int64_t, input);
FIELD(oe_operation, 32, int64_t, output);
FIELD(oe_operation, 40, int64_t, skip);
FIELD(oe_operation, 48, int64_t, weight);
FIELD(oe_operation, 56, int64_t, bias);
FIELD(oe_operation, 64, int64_t, width);
FIELD(oe_operation, 72, int64_t, heads);
FIELD(oe_operation, 80, const char*, activation);
FIELD(oe_operation, 88, const char*, folded_activation);
FIELD(oe_operation, 96, double, eps);
FIELD(oe_operation, 104, double, p);
FIELD(oe_operation, 112, double, operations);
FIELD(oe_operation, 120, int32_t, per_position);
FIELD(oe_operation, 124, int32_t, passes_back);
FIELD(oe_operation, 128, int32_t, causal);
STRUCT(oe_layer, 88);
FIELD(oe_layer, 0, size_t, size);
FIELD(oe_layer, 8, const char*, kind);
FIELD(oe_layer, 16, int64_t, inputs);
FIELD(oe_layer, 24, int64_t, outputs);
FIELD(oe_layer, 32, int64_t, context);
FIELD(oe_layer, 40, int64_t, heads);
FIELD(oe_layer, 48, int64_t, layers);
FIELD(oe_layer, 56, const char*, activation);
FIELD(oe_layer, 64, double, eps);
FIELD(oe_layer, 72, double, p);
FIELD(oe_layer, 80, int32_t, bias);
FIELD(oe_layer, 84, int32_t, causal);

STRUCT(oe_net_shape, 64);
FIELD(oe_net_shape, 0, size_t, size);
FIELD(oe_net_shape, 8, int64_t, features);
FIELD(oe_net_shape, 16, int64_t, vocabulary);
FIELD(oe_net_shape, 24, int64_t, context);
FIELD(oe_net_shape, 32, int64_t, outputs);
FIELD(oe_net_shape, 40, int64_t, tensors);
FIELD(oe_net_shape, 48, int32_t, outputs_sequence);
FIELD(oe_net_shape, 52, int32_t, has_dropout);
FIELD(oe_net_shape, 56, const char*, beyond_mlp);

STRUCT(oe_tensor, 32);
FIELD(oe_tensor, 0, const char*, name);
FIELD(oe_tensor, 8, int64_t, offset);
FIELD(oe_tensor, 16, int64_t, rows);
FIELD(oe_tensor, 24, int64_t, columns);

STRUCT(oe_batch, 264);
FIELD(oe_batch, 0, size_t, size);
FIELD(oe_batch, 8, oe_array, x);
FIELD(oe_batch, 56, oe_array, y);
FIELD(oe_batch, 104, oe_array, output_gradient);
FIELD(oe_batch, 152, oe_array, mask);
FIELD(oe_batch, 200, oe_array, example_weights);
FIELD(oe_batch, 248, oe_values, label_smoothing);

STRUCT(oe_setting, 24);
FIELD(oe_setting, 0, const char*, name);
FIELD(oe_setting, 8, oe_values, values);

STRUCT(oe_settings, 16);
FIELD(oe_settings, 0, const oe_setting*, items);
FIELD(oe_settings, 8, int64_t, count);

STRUCT(oe_watch, 32);
FIELD(oe_watch, 0, double, best_loss);
FIELD(oe_watch, 8, int64_t, best_at);
FIELD(oe_watch, 16, int64_t, stale_records);
FIELD(oe_watch, 24, int64_t, stopped_at);

STRUCT(oe_influence_options, 56);
FIELD(oe_influence_options, 0, size_t, size);
FIELD(oe_influence_options, 8, const oe_train_options*, training);
FIELD(oe_influence_options, 16, const oe_dataset* const*, targets);
FIELD(oe_influence_options, 24, int64_t, target_count);
FIELD(oe_influence_options, 32, const oe_dataset* const*, probes);
FIELD(oe_influence_options, 40, int64_t, probe_count);
FIELD(oe_influence_options, 48, double, memory);

STRUCT(oe_influence_outputs, 88);
FIELD(oe_influence_outputs, 0, size_t, size);
FIELD(oe_influence_outputs, 8, double*, value);
FIELD(oe_influence_outputs, 16, double*, by_example);
FIELD(oe_influence_outputs, 24, double*, by_slot);
FIELD(oe_influence_outputs, 32, double*, by_rate);
FIELD(oe_influence_outputs, 40, void*, by_init);
FIELD(oe_influence_outputs, 48, double*, by_probe);
FIELD(oe_influence_outputs, 56, oe_report, report);

static_assert(OE_OK == 0 && OE_INVALID_ARGUMENT == 1 && OE_OUT_OF_MEMORY == 2 && OE_BACKEND_UNAVAILABLE == 3 &&
              OE_CANCELLED == 4 && OE_INTERNAL_ERROR == 5 && OE_IO_ERROR == 6);
static_assert(OE_PHASE_VALIDATION == 0 && OE_PHASE_PACKING == 1 && OE_PHASE_TRAINING == 2 && OE_PHASE_EVALUATION == 3 &&
              OE_PHASE_COPIES == 4);
static_assert(OE_FLOAT32 == 0 && OE_FLOAT64 == 1 && OE_INT8 == 2 && OE_INT16 == 3 && OE_INT32 == 4 && OE_INT64 == 5 &&
              OE_UINT8 == 6 && OE_UINT16 == 7 && OE_UINT32 == 8 && OE_UINT64 == 9);
static_assert(OE_HOST == 0 && OE_CUDA == 1);
static_assert(OE_ORDER_ARRAY == 0 && OE_ORDER_BLOCKS == 1 && OE_ORDER_ALTERNATING == 2);
static_assert(OE_SHUFFLE_NONE == 0 && OE_SHUFFLE_EACH_EPOCH == 1 && OE_SHUFFLE_ONCE == 2 &&
              OE_SHUFFLE_WITH_REPLACEMENT == 3);
static_assert(OE_SGD == 0 && OE_ADAM == 1 && OE_ADAMW == 2);
static_assert(OE_FAMILY_SGD == 0 && OE_FAMILY_ADAM == 1);
