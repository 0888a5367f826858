// Owning C++17 types over orderengine.h. Failures throw orderengine::Error. get() gives the C handle, for whatever is
// not wrapped here.
#ifndef ORDERENGINE_ORDERENGINE_HPP
#define ORDERENGINE_ORDERENGINE_HPP

#include <orderengine/orderengine.h>

#include <memory>
#include <stdexcept>
#include <string>
#include <type_traits>
#include <vector>

namespace orderengine {

class Error : public std::runtime_error {
 public:
  explicit Error(oe_status status) : std::runtime_error(oe_last_error()), status_(status) {}
  [[nodiscard]] oe_status status() const { return status_; }

 private:
  oe_status status_;
};

inline void check(oe_status status) {
  if (status != OE_OK) throw Error(status);
}

template <class T>
constexpr oe_type type_of() {
  static_assert(std::is_arithmetic_v<T> && sizeof(T) <= 8, "the engine reads integers, float and double");
  if (std::is_floating_point_v<T>) return sizeof(T) == 4 ? OE_FLOAT32 : OE_FLOAT64;
  return (std::is_signed_v<T> ? OE_INT8 : OE_UINT8) + (sizeof(T) == 8 ? 3 : static_cast<oe_type>(sizeof(T) / 2));
}

// Views, which must not outlive the values.
template <class T>
oe_array vector(const std::vector<T>& values) {
  return oe_vector(values.data(), type_of<T>(), static_cast<int64_t>(values.size()));
}

template <class T>
oe_array matrix(const std::vector<T>& values, int64_t columns) {
  const auto count = static_cast<int64_t>(values.size());
  if (columns < 1 || count % columns != 0) throw std::invalid_argument("the values don't fill whole rows");
  return oe_matrix(values.data(), type_of<T>(), count / columns, columns);
}

template <class T, void (*kDestroy)(T*)>
class Handle {
 public:
  [[nodiscard]] T* get() const { return pointer_.get(); }

 protected:
  // `make` fills in a T**.
  template <class Make, class... Arguments>
  void create(Make make, Arguments... arguments) {
    T* made = nullptr;
    check(make(arguments..., &made));
    pointer_.reset(made);
  }

 private:
  std::unique_ptr<T, std::integral_constant<decltype(kDestroy), kDestroy>> pointer_;
};

class Net : public Handle<oe_net, oe_net_destroy> {
 public:
  explicit Net(const oe_net_options& options) { create(oe_net_create, &options); }

  explicit Net(const std::vector<int64_t>& widths, const char* activation = "relu",
               const char* loss = "cross_entropy") {
    oe_net_options options = oe_default_net_options();
    options.widths = widths.data();
    options.width_count = static_cast<int64_t>(widths.size());
    options.activation = activation;
    options.loss = loss;
    create(oe_net_create, &options);
  }

  // Named, since a braced list of widths could otherwise mean either.
  static Net from_layers(const std::vector<oe_layer>& layers, const char* loss = "cross_entropy") {
    Net net;
    net.create(oe_net_create_from_layers, layers.data(), static_cast<int64_t>(layers.size()), loss);
    return net;
  }

  [[nodiscard]] int64_t params() const { return oe_net_params(get()); }

  // (seeds, params)
  [[nodiscard]] std::vector<float> init(const std::vector<uint64_t>& seeds,
                                        const oe_execution* execution = nullptr) const {
    std::vector<float> weights(seeds.size() * static_cast<size_t>(params()));
    check(oe_net_init(get(), seeds.data(), static_cast<int64_t>(seeds.size()), execution, weights.data()));
    return weights;
  }

 private:
  Net() = default;
};

class Dataset : public Handle<oe_dataset, oe_dataset_destroy> {
 public:
  Dataset(const oe_array& x, const oe_array& y) { create(oe_dataset_create, &x, &y); }
};

class Orders : public Handle<oe_orders, oe_orders_destroy> {
 public:
  explicit Orders(const std::vector<oe_order_part>& parts) {
    create(oe_orders_create, parts.data(), static_cast<int64_t>(parts.size()));
  }
};

class State : public Handle<oe_state, oe_state_destroy> {
 public:
  explicit State(const std::string& path) { create(oe_state_load, path.c_str()); }
  explicit State(oe_ensemble* ensemble) { create(oe_ensemble_state, ensemble); }

  void save(const std::string& path) const { check(oe_state_save(get(), path.c_str())); }
};

class Ensemble : public Handle<oe_ensemble, oe_ensemble_destroy> {
 public:
  explicit Ensemble(const oe_ensemble_options& options, const oe_execution* execution = nullptr) {
    create(oe_ensemble_create, &options, execution);
  }

  [[nodiscard]] int64_t runs() const {
    oe_train_shape shape{};
    check(oe_ensemble_describe(get(), &shape, nullptr));
    return shape.runs;
  }

  void step(const oe_batch& batch, double* losses = nullptr) { check(oe_ensemble_step(get(), &batch, losses)); }

  void step(const oe_array& x, const oe_array& y, double* losses = nullptr) {
    oe_batch batch = oe_default_batch();
    batch.x = x;
    batch.y = y;
    step(batch, losses);
  }

  void predict(const oe_array& x, bool per_run, void* outputs) {
    check(oe_ensemble_predict(get(), &x, per_run ? 1 : 0, outputs));
  }
  void set_optimizer(const oe_optimizer& optimizer) { check(oe_ensemble_set_optimizer(get(), &optimizer)); }
  void reset(int64_t run) { check(oe_ensemble_reset(get(), &run, 1)); }
  void overwrite(int64_t run, const oe_array& weights) {
    check(oe_ensemble_overwrite(get(), &run, 1, &weights, nullptr));
  }
  void clone(int64_t run, int64_t source) { check(oe_ensemble_clone(get(), &run, &source, 1)); }
  [[nodiscard]] State state() const { return State(get()); }
};

}  // namespace orderengine

#endif  // ORDERENGINE_ORDERENGINE_HPP
