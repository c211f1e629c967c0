// The mixed-item model with a centred skew-normal trait.
// x = the five three-level items plus 1, items by people; v = healthy; w = vas.
data { int N; int J; array[J,N] int x; array[N] int v; vector[N] w; }
parameters { matrix[J,2] b; real b_bin; real b_vas; real<lower=0> sigma; real<lower=-1,upper=1> delta; vector[N] theta; }
model {
  real m = delta * sqrt(2/pi()); real om = inv_sqrt(1 - m*m);
  to_vector(b) ~ normal(0,10); b_bin ~ normal(0,10); b_vas ~ normal(0,10); sigma ~ inv_gamma(10,10);
  theta ~ skew_normal(-m*om, om, delta/sqrt(1-delta*delta));
  matrix[N,1] th = to_matrix(theta);
  for (j in 1:J) x[j] ~ categorical_logit_glm(th, [0, -b[j,1], -b[j,1]-b[j,2]]', [[0,1,2]]);
  v ~ bernoulli_logit(theta - b_bin); w ~ normal(theta - b_vas, sigma);
}
