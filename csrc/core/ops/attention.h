// Self-attention between its two linear operations. The input is (positions, 3 dim): q, k and v, each cut into heads.
// For one head, with j over the keys that query i sees, and m the dropout mask:
//   s_ij = q_i . k_j / sqrt(head size);  p_i = softmax(s_i);  y_i = sum_j p_ij m_ij v_j
// Back:
//   dp_ij = (dy_i . v_j) m_ij;  ds_ij = p_ij (dp_ij - sum_j p_ij dp_ij) / sqrt(head size)
//   dq_i = sum_j ds_ij k_j;  dk_j = sum_i ds_ij q_i;  dv_j = sum_i p_ij m_ij dy_i
//
// Each lane takes one query, so the softmax runs down the keys with no sum across lanes. The queries of a vector may
// belong to several short examples. Only keys that one of them sees are computed, and a p of 0 hides them from the
// rest.
#pragma once

#include "core/masks.h"
#include "core/multiply.h"
#include "core/ops/operation.h"

namespace oe::inline OE_TARGET {

// A key's share of the softmax's denominator. Negligible ones become 0, or their products would be subnormal and slow.
template <class V>
OE_INLINE V attention_term(V shifted) {
  const V lowest = constant<V>(sizeof(ScalarOf<V>) == 4 ? -40 : -280);
  return nan_unless_finite(shifted, shifted < lowest ? V{} : exp_in_range(shifted));
}

OE_INLINE double attention_scale(int head_size) { return 1 / sqrt(static_cast<double>(head_size)); }

namespace attending {

// Work is shared out by head and by span, which is so many examples.
OE_INLINE int span_examples(const Network& net) { return greater(1, 64 / net.context); }
OE_INLINE int span_rows(const Network& net) { return padded(span_examples(net) * net.context); }

// One head's pass over one span.
template <class Machine>
class Span {
  using V = typename Machine::V;
  using P = PlainOf<V>;
  using T = ScalarOf<V>;
  using L = Lanes<P>;
  static constexpr int kLanes = L::kCount;

 public:
  OE_SHARED Span(Machine& machine, const Op& op, int task, int member)
      : machine_(machine),
        op_(op),
        head_(task % op.heads),
        dim_(width_of(machine.net(), op.output)),
        size_(dim_ / op.heads),
        drops_(op.dropout != 0 && machine.masks().slots != nullptr) {
    const int rows = span_rows(machine.net());
    const int first = task / op.heads * span_examples(machine.net());
    const int end = lesser(first + span_examples(machine.net()), machine.examples());
    next_ = machine.first_row(op.output, first);
    end_ = machine.first_row(op.output, end);
    first_row_ = machine.first_row(op.input, first);
    end_row_ = machine.first_row(op.input, end);
    query_rows_ = machine.rows_in(op.input, op.output);
    p_ = machine.kept(op, kLanes).from(int64_t{task} * rows * (rows / kLanes));
    work_ = Grid<V>::over(machine.scratch(member), kLanes);
    transposed_ = work_.from(rows);
    queries_ = Grid<V>::over(transposed_.at(size_, 0), padded(size_));
  }

  OE_SHARED void forward() {
    const Grid<V> qkv = machine_.values(op_.input).from(0, head_ * size_);
    for (; take_queries(); p_ = p_.from(keys_)) {
      qkv.transpose([&](int lane) { return query_rows_[query(lane)]; }, size_, transposed_);
      multiply(keys_, kLanes, size_, qkv.from(first_key_, dim_).along(), transposed_, p_);
      softmax();
      const Grid<V> weights = with_dropout();
      const Grid<V> v = qkv.from(first_key_, 2 * dim_);
      const Grid<V> y = machine_.values(op_.output).from(first_, head_ * size_);
      multiply(count_, size_, keys_, weights.down(), v, y);
      if (is_finite_in(y)) continue;
      for (int lane = 0; lane < count_; ++lane) {  // a 0 can't hide a value that is not finite
        const auto first = static_cast<int>(L::at(sees_from_, lane));
        multiply(1, size_, static_cast<int>(L::at(sees_until_, lane)) - first, weights.from(first, lane).down(),
                 v.from(first), y.from(lane));
      }
    }
  }

  OE_SHARED void backward() {
    const Grid<V> qkv = machine_.values(op_.input).from(0, head_ * size_);
    const Grid<V> errors = machine_.errors(op_.input).from(0, head_ * size_);
    const int size = size_;
    for (int part = 0; part < 3; ++part) {
      const Grid<V> sums = errors.from(0, part * dim_);
      for (int r = first_row_, end = end_row_; r < end; ++r) sums.fill_exactly(r, size, [](int) { return V{}; });
    }
    for (; take_queries(); p_ = p_.from(keys_)) {
      const Grid<V> dy = machine_.errors(op_.output).from(first_, head_ * size);
      multiply(keys_, size, count_, with_dropout().along(), dy, errors.from(first_key_, 2 * dim_), From::kOut);
      dy.transpose([&](int lane) { return query(lane) - first_; }, size, transposed_);
      multiply(keys_, kLanes, size, qkv.from(first_key_, 2 * dim_).along(), transposed_, work_);
      pass_back_softmax();

      // Queries whose rows have gaps, for positions that aren't scored, go by way of a copy.
      const int* rows = query_rows_ + first_;
      const bool has_gaps = rows[count_ - 1] - rows[0] >= count_;
      const Grid<V> copy = queries_;
      for (int lane = 0; lane < count_ && has_gaps; ++lane) {
        copy.fill_exactly(lane, size, [&](int c) { return qkv.load(rows[lane], c); });
      }
      multiply(keys_, size, count_, work_.along(), has_gaps ? copy : qkv.from(rows[0]), errors.from(first_key_, dim_),
               From::kOut);
      multiply(count_, size, keys_, work_.down(), qkv.from(first_key_, dim_), has_gaps ? copy : errors.from(rows[0]));
      for (int lane = 0; lane < count_ && has_gaps; ++lane) {
        errors.fill_exactly(rows[lane], size, [&](int c) { return copy.load(lane, c); });
      }
    }
  }

 private:
  [[nodiscard]] OE_INLINE P as_keys(const int* rows) const {
    return L::from_words(L::load_words(rows)) - static_cast<T>(first_key_);
  }

  // Spare lanes repeat the last query, and nothing reads their results.
  [[nodiscard]] OE_INLINE int query(int lane) const { return first_ + lesser(lane, count_ - 1); }

  // Moves on to the next vector of queries, and finds the keys that each sees.
  OE_SHARED bool take_queries() {
    if (next_ >= end_) return false;
    first_ = next_;
    count_ = lesser(kLanes, end_ - first_);
    next_ += count_;
    const int* starts = machine_.sequence_starts(op_.output) + first_;
    const int* rows = query_rows_ + first_;
    const int context = machine_.net().context;
    first_key_ = starts[0];
    keys_ = (op_.causal ? rows[count_ - 1] + 1 : starts[count_ - 1] + context) - first_key_;
    sees_from_ = as_keys(starts);
    sees_until_ = op_.causal ? as_keys(rows) + constant<P>(1) : sees_from_ + constant<P>(context);
    MaskKey key{};
    for (int lane = 0, keyed = kAbsent; lane < kLanes && drops_; ++lane) {
      const auto [example, position] = machine_.place(op_.output, query(lane));
      if (example != keyed) key = mask_key(machine_.masks(), op_.layer, keyed = example);
      counters_[lane] = key.offset + static_cast<uint32_t>((int64_t{head_} * context + position) * context +
                                                           first_key_ - starts[query(lane) - first_]);
      salts_[lane] = key.salt;
    }
    return true;
  }

  // Calls use(key, whether each query sees it).
  template <class Use>
  OE_INLINE void for_each_key(Use use) const {
    const P from = sees_from_;
    const P until = sees_until_;
    P key{};
    for (int j = 0, keys = keys_; j < keys; ++j, key += constant<P>(1)) use(j, (key >= from ? key : until) < until);
  }

  // Turns the scores in p_ into probabilities.
  OE_SHARED void softmax() const {
    const Grid<V> p = p_;
    const int keys = keys_;
    const P scale = constant<P>(attention_scale(size_));
    const P one = constant<P>(1);
    P top = splat<P>(-infinity<T>());
    for_each_key([&](int j, auto sees)
                     OE_INLINE_LAMBDA { top = greater(sees ? plain(p.load(j, 0)) * scale : top, top); });
    V sum{};
    for_each_key([&](int j, auto sees) OE_INLINE_LAMBDA {
      const V shifted = p.load(j, 0) * scale - top;
      const P term = attention_term(plain(shifted));
      const V seen = select(sees, Planes<V>::chain(shifted, term, term), V{});
      p.store(j, 0, seen);
      sum = sum + seen;
    });
    const V share = one / sum;
    for (int j = 0; j < keys; ++j) p.store(j, 0, p.load(j, 0) * share);
  }

  // Turns dy . v in work_ into ds.
  OE_SHARED void pass_back_softmax() const {
    if (drops_) apply_masks(work_);
    const Grid<V> p = p_;
    const Grid<V> dp = work_;
    const int keys = keys_;
    const P scale = constant<P>(attention_scale(size_));
    V expected{};
    for_each_key([&](int j, auto sees) OE_INLINE_LAMBDA {
      const V seen = select(sees, dp.load(j, 0), V{});  // an unseen one may have overflowed
      dp.store(j, 0, seen);
      expected = fma(p.load(j, 0), seen, expected);
    });
    for (int j = 0; j < keys; ++j) dp.store(j, 0, p.load(j, 0) * (dp.load(j, 0) - expected) * scale);
  }

  // A unit's number is (head x context + query's position) x context + key's position.
  OE_SHARED void apply_masks(Grid<V> from) const {
    const Masks<P> masks(op_.dropout);
    auto counter = L::load_words(counters_);
    const auto salt = L::load_words(salts_);
    const Grid<V> to = work_;
    for (int j = 0, keys = keys_; j < keys; ++j, counter += 1U)
      to.store(j, 0, from.load(j, 0) * masks.factors(counter, salt));
  }

  [[nodiscard]] OE_SHARED Grid<V> with_dropout() const {
    if (!drops_) return p_;
    apply_masks(p_);
    return work_;
  }

  // The first query is enough, since it too has been given every key's value, if only times 0.
  [[nodiscard]] OE_SHARED bool is_finite_in(Grid<V> y) const {
    P witness{};
    for (int c = 0; c < size_; c += kLanes) {
      witness = nan_unless_finite(plain(y.load_first(0, c, lesser(kLanes, size_ - c))), witness);
    }
    return L::all_finite(witness);
  }

  Machine& machine_;
  const Op& op_;
  int head_;
  int dim_;
  int size_;  // of a head
  bool drops_;
  int first_row_;  // of the span in the input, and its end
  int end_row_;
  int next_;  // query, as a row of the output, and the end of the span's
  int end_;
  const int* query_rows_;  // in the input

  // The vector of queries in hand, and the keys that any of them sees.
  int first_ = 0;
  int count_ = 0;
  int first_key_ = 0;
  int keys_ = 0;
  P sees_from_{};
  P sees_until_{};
  uint32_t counters_[kLanes]{};
  uint32_t salts_[kLanes]{};
  Grid<V> p_;           // (keys, queries), kept for the backward pass
  Grid<V> work_;        // (keys, queries)
  Grid<V> transposed_;  // (head size, queries)
  Grid<V> queries_;     // (queries, head size)
};

}  // namespace attending

struct Attention : Operation {
  static constexpr const char* kLayers[] = {"attention"};

  template <class Builder>
  static void lower(const oe_layer& layer, Builder& builder) {
    builder.require_sequence();
    const int dim = builder.read(layer.inputs, "dim");
    const int heads = builder.size(layer.heads, "heads");
    if (dim % heads != 0) builder.refuse("dim is ", dim, ", but must be divisible by heads, ", heads);
    builder.linear("in_proj.", builder.size(int64_t{3} * dim, "3 x dim"), Role::kJointMatrix,
                   layer.bias != 0 && layer.bias != OE_OUTPUT_BIAS_ONLY, Role::kZeros);
    builder.append({.heads = heads, .causal = layer.causal != 0, .dropout = builder.probability(layer.p, "dropout")},
                   dim);
    builder.linear("out_proj.", dim, Role::kMatrix, layer.bias != 0, Role::kZeros);
  }

  static int64_t kept(const Network& net, const Op& op, int examples) {
    const int64_t rows = attending::span_rows(net);
    return rows * rows * op.heads * divide_up(examples, attending::span_examples(net));
  }

  static int64_t scratch(const Network& net, const Op& op) {
    return kMostLanes * (attending::span_rows(net) + int64_t{2} * padded(width_of(net, op.output) / op.heads));
  }

  static double row_operations(const Network& net, const Op& op) {
    return 12.0 * width_of(net, op.output) * (op.causal ? (net.context + 1) / 2.0 : net.context);
  }

  template <class Machine>
  static OE_SHARED void forward(Machine& machine, const Op& op) {
    share(machine, op, [&](int task, int member) { attending::Span<Machine>(machine, op, task, member).forward(); });
  }

  template <class Machine>
  static OE_SHARED void backward(Machine& machine, const Op& op) {
    share(machine, op, [&](int task, int member) { attending::Span<Machine>(machine, op, task, member).backward(); });
  }

 private:
  template <class Machine, class Body>
  static OE_INLINE void share(Machine& machine, const Op& op, Body body) {
    const Network& net = machine.net();
    const int64_t keys = greater(net.context, kMostLanes);
    machine.share(op.heads * divide_up(machine.examples(), attending::span_examples(net)),
                  keys * attending::span_rows(net) * (4 * (width_of(net, op.output) / op.heads) + 40), body);
  }
};

}  // namespace oe::inline OE_TARGET
