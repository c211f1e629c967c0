// The case-control model with separate group priors, for a table of subject, group, trial, choice and reward.
// g = each subject's group (1 case, 2 control); c, r = choices and rewards, subjects by trials; K = 4.
data { int N; int T; int K; array[N] int g; array[N,T] int c; array[N,T] real r; }
parameters { vector<lower=0,upper=1>[2] alpha_mean; vector<lower=0,upper=1>[2] tau_mean; vector<lower=0>[2] alpha_conc; vector<lower=0>[2] tau_conc;
  vector<lower=0,upper=1>[N] alpha; vector<lower=0,upper=1>[N] tau; }
model {
  alpha_conc ~ gamma(2, 0.1); tau_conc ~ gamma(2, 0.1);
  alpha ~ beta_proportion(alpha_mean[g], alpha_conc[g]); tau ~ beta_proportion(tau_mean[g], tau_conc[g]);
  for (i in 1:N) { vector[K] V = rep_vector(0, K); real it = inv(tau[i]);
    for (t in 1:T) { c[i,t] ~ categorical_logit(V * it); V[c[i,t]] += alpha[i] * (r[i,t] - V[c[i,t]]); } }
}
