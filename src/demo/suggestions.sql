-- Who travels the route the other way?
SELECT rank, device, round(score::numeric, 2) AS score
FROM routes, topk_st('city', route_query(ST_Reverse(shape), 50), k => 5)
WHERE id = 1;

-- What did that cost?
SELECT algorithm, asked, rounds, exact_scores, bytes_received, elapsed
FROM last_run();

-- How many phones cover most of each route? A count under five is withheld.
SELECT name, riders
FROM routes, count_riders('city', route_query(shape, 50), min_score => 0.8)
ORDER BY name;

-- Who is online?
SELECT * FROM devices ORDER BY device LIMIT 5;
