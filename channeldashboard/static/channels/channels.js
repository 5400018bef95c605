/* Copy buttons, and tables that keep themselves up to date. */
(function () {
  'use strict';

  var PAUSE = 5000;

  function copy() {
    var icon = $(this).find('.fa');
    var selection = window.getSelection();
    selection.selectAllChildren($(this).prev('code')[0]);
    // navigator.clipboard is missing wherever Horizon is served without TLS.
    if (document.execCommand('copy')) {
      selection.removeAllRanges();
      icon.removeClass('fa-copy').addClass('fa-check');
      setTimeout(function () {
        icon.removeClass('fa-check').addClass('fa-copy');
      }, 1500);
    }
  }

  function inUse(holder) {
    return holder.find('.open, .table-row-multi-select:checked').length ||
      holder[0].matches(':active') || $('.modal:visible').length;
  }

  function redraw(holder, html) {
    var fresh = $('<div>').append($.parseHTML(html)).find('[data-refresh-url]');
    var table = holder.find('table');
    // The markup is no guide: each checkbox has a random id.
    var text = fresh.find('tbody').text();
    var shown = holder.data('text') || table.find('tbody').text();
    holder.find('.channels-unread').toggleClass('hidden', fresh.length > 0);
    if (!fresh.length || inUse(holder) || text === shown) {
      return;
    }
    holder.data('text', text);
    table.find('tbody').html(fresh.find('tbody').html());
    table.find('.table_count').text(fresh.find('.table_count').first().text());
    table.trigger('update');
  }

  /*
   * Horizon's own row updates make a request for each row, and stop once a
   * row has settled. This makes one for the table, while it is in sight.
   */
  function refresh() {
    var holder = $('[data-refresh-url]:visible').first();
    if (document.hidden || !holder.length || inUse(holder)) {
      setTimeout(refresh, PAUSE);
      return;
    }
    // With jQuery, Horizon would pop up the same error at every attempt.
    fetch(holder.attr('data-refresh-url'), {
      headers: {'X-Requested-With': 'XMLHttpRequest'}
    })
      .then(function (response) { return response.ok ? response.text() : ''; })
      .catch(function () { return ''; })
      .then(function (html) { redraw(holder, html); })
      .finally(function () { setTimeout(refresh, PAUSE); });
  }

  $(document).on('click', '.channels-copy', copy);
  setTimeout(refresh, PAUSE);
})();
