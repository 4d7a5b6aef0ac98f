// PyTorch's update rules. Each back end includes this after elementwise_formulas.h, and in the same way.

/// The numbers that all the elements of one parameter share in one step.
struct UpdateFormula {
    bool is_sgd;
    float factor, rate, decay, beta1, beta2, rest1, rest2, epsilon;
    float shrink = 1;
    float root_correction = 1;

    NERV_FORMULA UpdateFormula(const kernels::UpdateRule& rule, const kernels::AdamClock* clock)
        : is_sgd(rule.kind == kernels::UpdateRule::sgd),
          factor(rule.gradient_factor()),
          rate(*rule.rate),
          decay(rule.decay),
          beta1(static_cast<float>(rule.beta1)),
          beta2(static_cast<float>(rule.beta2)),
          rest1(static_cast<float>(1 - rule.beta1)),
          rest2(static_cast<float>(1 - rule.beta2)),
          epsilon(rule.epsilon) {
        if (is_sgd) return;
        if (rule.kind == kernels::UpdateRule::adamw) {
            shrink = 1 - rate * decay;
            decay = 0;
        }
        rate *= static_cast<float>(clock->mean_correction);
        root_correction = static_cast<float>(clock->root_correction);
    }

    template <class V>
    NERV_FORMULA void apply(V& weight, V& mean, V& square, V stored) const {
        if (is_sgd) {
            return SgdStep::apply(weight, mean, stored, constant<V>(rate), constant<V>(factor), constant<V>(beta1),
                                  constant<V>(decay));
        }
        const V gradient = constant<V>(factor) * stored + constant<V>(decay) * weight;
        mean = flush_tiny(constant<V>(beta1) * mean + constant<V>(rest1) * gradient);
        square = flush_tiny(constant<V>(beta2) * square + constant<V>(rest2) * gradient * gradient);
        const V spread = sqrt(square) * constant<V>(root_correction) + constant<V>(epsilon);
        weight = weight * constant<V>(shrink) - constant<V>(rate) * mean / spread;
    }
};
